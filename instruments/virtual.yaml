# The virtual bench: a simulated subject, camera, stages and screen.
# For a real bench, edit one of the other files in this folder and name it as `rig` in study.yaml.
name: virtual

camera:
  driver: virtual
  tilt_deg: 25            # below the line of sight
  eye_distance_mm: 30
  frame_rate_hz: 30
  settings:
    exposure_ms: 5
    gain_db: 0
    pixel_format: Mono8

stages:
  x:
    driver: virtual
    travel_mm: [0, 25]
    neutral_mm: 12.5
    park_mm: 12.5
  z:
    driver: virtual
    travel_mm: [0, 25]
    neutral_mm: 10
    park_mm: 24           # far from the face

display:
  driver: virtual
  size_mm: [531, 299]
  distance_mm: 600

safety:
  min_clearance_mm: 5
  gap_mm: 15              # from the hardware to the face, at neutral

virtual:
  seed: 0
  ambient: 0.1            # room light, in units of the lamp; 0 is a dark room
  brightness: 1
  diameter_error_nm: 0    # scatter of the lens's pillars, as fabricated
  realtime: false         # true makes moves and frames take as long as real ones
