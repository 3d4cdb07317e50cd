"""The public data sets that weights may have been trained on, and their terms."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple


class Credit(NamedTuple):
    """The attribution and license terms of one data set."""

    authors: str
    terms: str = "none stated"
    non_commercial: bool = False


CREDITS = {
    "LLVIP": Credit("Jia et al., ICCV Workshops 2021", "non-commercial, derivative works included", True),
    "MSRS": Credit("Tang et al., Information Fusion 2022"),
    "RoadScene": Credit("Xu et al., AAAI 2020; derived from FLIR ADAS"),
    "M3SVD": Credit("Tang et al., VideoFusion, CVPR 2026", "in an MIT-licensed repository"),
    "M3FD": Credit("Liu et al., CVPR 2022"),
    "Polarization, CC BY-NC": Credit("Wen et al., Optics Letters 2019", "CC BY-NC", True),
    "Polarization, MIT": Credit(
        "Maeda (polanalyser); Ono et al., CVPR 2022; Wang et al., Optics Express 2022", "in MIT-licensed repositories"
    ),
    "Polarization, others": Credit(
        "Morimatsu et al. 2020; Lapray et al. 2018; and the GitHub repositories CaiyunWu2002/DULR-CPDM,"
        " ChenyangLEI/polarization-reflection-removal, chenzpstar/Multi-Modal-Image-Fusion,"
        " jtuoa/Deep-Polarized-HDRreconstruction, Junchao2018/DoFP-Interpolation-SR,"
        " MuhammmadAhsan8010/Polarization-Demosaicking, roydon-luo/NLCSR-CPDM, VIP-Lab-NEU/SwinCPD and ZhouSF-628/PIDSR"
    ),
}


def find_named_data_sets(*texts: object) -> list[str]:
    """Return the keys of `CREDITS` that occur in `texts`, ignoring case. Each is a name, a path or a list of them."""
    searched_text = json.dumps(texts, default=str).lower()
    return [name for name in CREDITS if name.lower() in searched_text]


def list_credited_data_sets(training: Mapping[str, Any]) -> list[str]:
    """Return the keys of `CREDITS` that the training record `training` lists as its sources."""
    return find_named_data_sets(training.get("sources", ()))
