name: defocused
description: The control, a plain metalens at the defocus that best shows depth.
model: defocused
pitch_um: 18
shape_px: [128, 192]
optics:
  aperture_mm: 2
  sensor_distance_mm: 3
  wavelength_nm: 850
  bandwidth_nm: 1
  focus_mm: 60
