name: double-helix
description: Two lobes that turn with depth.
model: double-helix
pitch_um: 18
shape_px: [128, 192]
optics:
  aperture_mm: 2
  sensor_distance_mm: 3
  wavelength_nm: 850
  bandwidth_nm: 1
  focus_mm: 30
  helix: {zones: 18, exponent: 0.5}
