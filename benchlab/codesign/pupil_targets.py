"""What a pupil map should show, from the true ellipse."""

from torch import Tensor


def edge_distance_px(pupils: Tensor, points_px: Tensor) -> Tensor:
    """(B, 1, h, w): how far points (B or 1, 2, h, w) lie outside ellipses (B, 5). Exact near the edge."""
    cx, cy, major, minor, angle_deg = pupils[:, :, None, None].unbind(1)
    cos, sin = angle_deg.deg2rad().cos(), angle_deg.deg2rad().sin()
    x, y = points_px[:, 0] - cx, points_px[:, 1] - cy
    along, across = (x * cos + y * sin) * (2 / major), (y * cos - x * sin) * (2 / minor)
    radius = (along.square() + across.square() + 1e-8).sqrt()
    slope = ((along * (2 / major)).square() + (across * (2 / minor)).square() + 1e-10).sqrt() / radius
    return ((radius - 1) / slope)[:, None]
