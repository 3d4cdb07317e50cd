"""The manifest of the bundled examples, which `assets/render` generates."""

from fusion.example_data.specs import ExampleSpec, format_pair_paths
from fusion.registry import NIGHT, POLARIZATION

RENDERED_CREDIT = "Rendered, not a photograph."
_SENSOR_OPTIONS = {"mosaic_layout": "90,45,135,0", "bayer_pattern": "RGGB"}
RENDERED_EXAMPLES = (
    ExampleSpec(
        NIGHT,
        "Night crossing",
        "Pedestrians in deep shadow stand out, and the street keeps its colors.",
        ("night/visible/crossing.jpg", "night/infrared/crossing.png"),
    ),
    ExampleSpec(
        NIGHT,
        "Headlights",
        "The thermal image reveals a pedestrian in the glare of an oncoming car.",
        ("night/visible/headlights.jpg", "night/infrared/headlights.png"),
    ),
    ExampleSpec(
        NIGHT,
        "Electrical panel",
        "A 160x120 sensor's temperatures locate a loose lug at 98 °C and an overloaded breaker.",
        ("inspection/visible/panel.jpg", "inspection/infrared/panel.csv"),
        view="heatmap",
        options={"align": "resize"},
    ),
    ExampleSpec(
        NIGHT,
        "Unaligned cameras",
        "The thermal camera has another lens, size and tilt; its edges are drawn after automatic alignment.",
        ("unregistered/visible/bakery.jpg", "unregistered/infrared/bakery.png"),
        view="alignment",
    ),
    ExampleSpec(
        NIGHT,
        "Night walk",
        "A 3-second video of a pedestrian on a dark crosswalk.",
        format_pair_paths(NIGHT, "video/night/{role}/walker.mp4"),
    ),
    ExampleSpec(
        POLARIZATION,
        "Car in shade",
        "Polarization shows the shape of dark paint and glass.",
        format_pair_paths(POLARIZATION, "polarization/{role}/car.png"),
    ),
    ExampleSpec(
        POLARIZATION,
        "Glassware",
        "Clear glass and a black teapot in shadow become distinct.",
        format_pair_paths(POLARIZATION, "polarization/{role}/glassware.png"),
    ),
    ExampleSpec(
        POLARIZATION,
        "Shop window",
        "One raw color mosaic: removing the street's reflection reveals the display behind the glass.",
        ("mosaic/shop-window.png",),
        view="diffuse",
        options=_SENSOR_OPTIONS,
    ),
    ExampleSpec(
        POLARIZATION,
        "Chess pieces",
        "One raw color mosaic, in which the angle of polarization follows each surface's orientation.",
        ("mosaic/chess.png",),
        view="aolp",
        options=_SENSOR_OPTIONS,
    ),
    ExampleSpec(
        POLARIZATION,
        "Sidewalk",
        "A 3-second video of a pedestrian behind a parked car.",
        format_pair_paths(POLARIZATION, "video/polarization/{role}/sidewalk.mp4"),
    ),
)
