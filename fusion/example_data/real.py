"""The manifest of the real examples: their repositories, terms, pinned files and excerpts."""

from fusion.example_data.specs import ExampleCollection, ExampleSpec, Excerpt, RemoteFile, format_pair_paths
from fusion.registry import NIGHT, POLARIZATION

_M3SVD_VIDEO_CHECKSUMS = {
    "visible/0111_1753.mp4": "0628bf29827ff6b12a846a984e4697285610ae94d65c9a6a6cb1eb576df4ae01",
    "infrared/0111_1753.mp4": "9921e24ea02f18078338ce8cd3313c5d386b9bf99c75cd448220cd45d00ba8b9",
    "visible/0115_1831.mp4": "3e597b967013a2ce40419a63d827c3fa78c61240e40d4360078d9a2a2f632222",
    "infrared/0115_1831.mp4": "0f6c9e1a9332cae160ef7a3e00324afe159814e8fb3e863b884ed207f343d307",
    "visible/0118_1803.mp4": "c9d081fafe1f3ee7eeba8f6e08393539ba8b12ee948a2b5941209df2d5f54f0f",
    "infrared/0118_1803.mp4": "147b32981a61ecccd76c0697659fd89f9f35343ac4953263c47c8add4be17dcf",
}
_M3SVD_SMOKE = "night/{role}/m3svd-smoke.png"
_M3SVD_DUSK = "night/{role}/m3svd-dusk.png"
_M3SVD_MARKET = "night/{role}/m3svd-market.png"
_M3SVD_CLIP = "video/night/{role}/m3svd-smoke.mp4"
_M3SVD = ExampleCollection(
    "Linfeng-Tang/M3SVD",
    "c3ca914da9fd9bb4ac87b37f267cbb35f6eaa86d",
    "M3SVD: Tang et al., VideoFusion, CVPR 2026. Copyright (c) 2025 Linfeng Tang, MIT license.",
    tuple(
        ExampleSpec(NIGHT, title, description, format_pair_paths(NIGHT, template))
        for title, description, template in [
            ("People in smoke", "The thermal camera sees three people through the smoke.", _M3SVD_SMOKE),
            ("Street at dusk", "Pedestrians in dark clothes stand out from a black car.", _M3SVD_DUSK),
            ("Night market", "A brightly lit stall, with passers-by in the dark beside it.", _M3SVD_MARKET),
            ("Drifting smoke", "A 4-second video of people who walk through smoke.", _M3SVD_CLIP),
        ]
    ),
    files={
        "licenses/m3svd.txt": RemoteFile("LICENSE", "ceda1aaceb409e2cef6623e560e8dcb2ffe8cba10aec7df14973f693c65d5381"),
        **{
            f"m3svd/{path}": RemoteFile(f"Video/test/{path}", sha256) for path, sha256 in _M3SVD_VIDEO_CHECKSUMS.items()
        },
    },
    excerpts={
        template.format(role=role): Excerpt(f"m3svd/{role}/{video_name}.mp4", start_seconds, duration_seconds)
        for template, video_name, start_seconds, duration_seconds in [
            (_M3SVD_SMOKE, "0118_1803", 6, None),
            (_M3SVD_DUSK, "0111_1753", 2, None),
            (_M3SVD_MARKET, "0115_1831", 0.4, None),
            (_M3SVD_CLIP, "0118_1803", 4, 4),
        ]
        for role in NIGHT.roles
    },
    license_path="licenses/m3svd.txt",
)

_LLVIP = ExampleCollection(
    "bupt-ai-cz/LLVIP",
    "60cdc80b47dd175c15ba849222126cbab89e7ff1",
    "LLVIP: Jia et al., ICCV Workshops 2021. For non-commercial use only, derivative works included.",
    tuple(
        ExampleSpec(
            NIGHT,
            f"Street camera {index}",
            "A surveillance camera's view of a street at night.",
            format_pair_paths(NIGHT, f"night/{{role}}/llvip-{name}.jpg"),
        )
        for index, name in enumerate(["010001", "190005"], 1)
    ),
    files={
        "night/visible/llvip-010001.jpg": RemoteFile(
            "FusionGAN/Train_LLVIP_vi/010001.jpg",
            "91f5533e4f67a6974065ba90bf68255ab393a5ef47bb78d994b1251f8ef01aaf",
        ),
        "night/infrared/llvip-010001.jpg": RemoteFile(
            "FusionGAN/Train_LLVIP_ir/010001.jpg",
            "87b143759f8558c3db387c045c3ec045f4954319b4ce58053ab6732a1fd64a5c",
        ),
        "night/visible/llvip-190005.jpg": RemoteFile(
            "FusionGAN/Test_LLVIP_vi/190005.jpg",
            "b58b7ab7749b1833552de82c6f485e65d507f63d34805b539be7820855e24f04",
        ),
        "night/infrared/llvip-190005.jpg": RemoteFile(
            "FusionGAN/Test_LLVIP_ir/190005.jpg",
            "ba45a0eac38507b470fee6e47a8e1c184584768248bc82f3f52f5ce714872d8f",
        ),
    },
)

_ROADSCENE = ExampleCollection(
    "hanna-xu/RoadScene",
    "ab71420f8fc96396eeb97eecf3694909b3feb656",
    "RoadScene: Xu et al., AAAI 2020; derived from FLIR ADAS. No terms are stated, so do not redistribute the files.",
    (
        ExampleSpec(
            NIGHT,
            "Road scene",
            "The view from a car's visible and thermal cameras.",
            format_pair_paths(NIGHT, "night/{role}/roadscene-09016.jpg"),
        ),
    ),
    files={
        "night/visible/roadscene-09016.jpg": RemoteFile(
            "crop_LR_visible/FLIR_09016.jpg",
            "d03097b4e67dda07344c67677b463f63a29092e42a02543c63f8a6ded243fdd4",
        ),
        "night/infrared/roadscene-09016.jpg": RemoteFile(
            "cropinfrared/FLIR_09016.jpg",
            "df11110e6ddf901f93c752b37e9ce2b1c465104fa04e69e7fa6f2613eeac2803",
        ),
    },
)

_SONY_ANGLE_FILES = {
    f"polarization/sony_{angle}.png": RemoteFile(f"images/sample_images/scene001_i{angle}.png", sha256)
    for angle, sha256 in {
        "000": "43aa02be6311048a00c3d06af2ba9d361accd5af17644697e0d1323b94a19cce",
        "045": "8a1e85a0d324cbe7ac2dc65c1631213fb277a88ef4ab1e6ed4e2a8e8b17c9592",
        "090": "7b87d374a29feb535e02cd92d6b8a12724363fcc765fef34dad963b41e9a5f1d",
        "135": "81c7fec35cf5435fb1093e7e9c1054bd4412e8007f4bfb6393c1ef6bde9cc55f",
    }.items()
}
_SONY = ExampleCollection(
    "sony/dolp-colorconstancy",
    "a9cb3607df86923f195eb8eb297c043369d25613",
    "Ono et al., CVPR 2022. Copyright (c) 2022 Sony Group Corporation, MIT license.",
    (
        ExampleSpec(
            POLARIZATION,
            "Four angles",
            "Raw 16-bit color images at polarizer angles of 0°, 45°, 90° and 135°.",
            tuple(_SONY_ANGLE_FILES),
        ),
    ),
    files={
        "licenses/sony.txt": RemoteFile("LICENSE", "92ce59fd42ff06a9b772bdd4d569d140cd09d112da32ce020aca3538b85f0bfc"),
        **_SONY_ANGLE_FILES,
    },
    license_path="licenses/sony.txt",
)

EXAMPLE_COLLECTIONS = (_M3SVD, _LLVIP, _ROADSCENE, _SONY)
