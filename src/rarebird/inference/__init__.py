"""Running a `Detector` over scenes of any size."""
