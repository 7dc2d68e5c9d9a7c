"""AP50 as the FOMC paper's tables print it, in hundredths."""

from rarebird.experiments.protocols import PROTOCOLS

NOVEL, BASE = "novel mean", "base mean"

# By method and shots: each novel class in the protocol's order, then their mean.
_NOVEL: dict[str, dict[tuple[str, int], tuple[int, ...]]] = {
    "dota": {
        ("stronger", 5): (13, 13, 34, 20),  # Table III
        ("stronger", 10): (22, 17, 41, 27),
        ("stronger", 20): (33, 39, 53, 41),
        ("fomc", 5): (20, 11, 43, 25),
        ("fomc", 10): (26, 20, 58, 34),
        ("fomc", 20): (37, 43, 68, 49),
        ("neither", 20): (25, 26, 57, 36),  # Table VII
        ("unmasked", 20): (32, 34, 61, 43),
        ("bank-0-weight-0.05", 20): (37, 30, 56, 41),  # Table II
        ("bank-0-weight-0.3", 20): (40, 36, 66, 47),
        ("bank-0-weight-0.5", 20): (44, 20, 60, 42),
        ("bank-8192-weight-0", 20): (37, 25, 61, 41),
        ("bank-8192-weight-0.5", 20): (40, 38, 60, 46),
        ("bank-4096-weight-0.3", 20): (41, 40, 61, 47),
    },
    "hrsc": {
        ("stronger", 3): (36, 43, 21, 34, 40, 35),  # Table V
        ("stronger", 5): (69, 65, 50, 75, 63, 65),
        ("stronger", 10): (87, 76, 55, 89, 84, 78),
        ("fomc", 3): (63, 51, 32, 48, 45, 48),
        ("fomc", 5): (78, 72, 52, 87, 63, 70),
        ("fomc", 10): (87, 79, 58, 92, 87, 81),
    },
    "nwpu": {
        ("tfa", 3): (12, 61, 13, 29),  # Table VIII
        ("tfa", 5): (51, 78, 19, 49),
        ("tfa", 10): (60, 85, 49, 65),
        ("fomc", 3): (38, 73, 17, 43),
        ("fomc", 5): (56, 85, 46, 62),
        ("fomc", 10): (74, 90, 59, 74),
    },
}

_DOTA_BASE_COLUMNS = [(method, shots) for method in ("stronger", "fomc") for shots in (5, 10, 20)]
_DOTA_BASE = {  # Table IV
    "bridge": (29, 26, 27, 44, 46, 49),
    "ground-track-field": (49, 64, 55, 70, 74, 76),
    "small-vehicle": (46, 36, 49, 67, 68, 68),
    "large-vehicle": (77, 78, 78, 82, 83, 84),
    "ship": (37, 77, 38, 78, 85, 88),
    "basketball-court": (62, 59, 66, 52, 56, 60),
    "storage-tank": (83, 75, 83, 87, 88, 88),
    "soccer-ball-field": (59, 66, 69, 64, 64, 67),
    "roundabout": (56, 49, 58, 69, 71, 70),
    "harbor": (52, 27, 66, 74, 75, 76),
    "swimming-pool": (56, 58, 59, 57, 62, 66),
    "helicopter": (16, 48, 55, 54, 54, 56),
    BASE: (52, 55, 61, 66, 69, 70),
}
_HRSC_BASE = {  # Table VI, which does not say at how many shots
    "Ship": 65,
    "Aircraft-carrier": 84,
    "Warcraft": 27,
    "Merchant-ship": 60,
    "Nimitz": 85,
    "Enterprise": 40,
    "Arleigh-Burke": 88,
    "WhidbeyIsland": 79,
    "Perry": 90,
    "Sanantonio": 96,
    "Ticonderoga": 90,
    "Container": 77,
    "Car-carrierA": 75,
    "Hovercraft": 66,
    "ContainerA": 84,
    "Submarine": 91,
    BASE: 77,
}


def printed(benchmark: str, method: str, shots: int) -> dict[str, float]:
    """Whatever the paper gives for this run, by class or mean, as fractions."""
    names = (*PROTOCOLS[benchmark].novel, NOVEL)
    figures = dict(zip(names, _NOVEL[benchmark].get((method, shots), ()), strict=False))
    if benchmark == "dota" and (method, shots) in _DOTA_BASE_COLUMNS:
        column = _DOTA_BASE_COLUMNS.index((method, shots))
        figures |= {name: row[column] for name, row in _DOTA_BASE.items()}
    if (benchmark, method, shots) == ("hrsc", "fomc", 10):
        figures |= _HRSC_BASE
    return {name: value / 100 for name, value in figures.items()}
