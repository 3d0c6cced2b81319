"""Parameters of the sensor error models. Changing one changes every recording that the sensor simulates."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DepthCameraConfig:
    """The rendering and shading model of `DepthCamera`. Its errors of depth are in `depth_noise.py`."""

    # Replaces the infinite depth of a ray that misses, which would make the adjacent normals NaN.
    background_depth_m: float = 99.0
    # Lambertian shading, as fractions of the albedo. The ambient term keeps unlit textures visible.
    ambient_intensity: float = 0.65
    diffuse_intensity: float = 0.35
    # In 8-bit levels. Without it, untextured surfaces would have no photometric residual.
    colour_noise_std: float = 2.0


@dataclass(frozen=True)
class StructuredLightConfig:
    """The error and sampling model of `StructuredLightScanner`."""

    # A surface at a more grazing angle reflects no decodable pattern.
    min_incidence_cosine: float = 0.1
    # Of each component of a unit normal. Exact normals would flatter the methods that compare them.
    normal_noise_std: float = 0.05
    # Rays cast for each requested point, because many rays miss the scene or are rejected.
    rays_per_point: int = 4


DEFAULT_DEPTH_CAMERA_CONFIG = DepthCameraConfig()
DEFAULT_STRUCTURED_LIGHT_CONFIG = StructuredLightConfig()
