"""Networks, their targets and losses, and the device that they run on."""
