"""Print how many times as long Pupil Labs' detector takes on some frames when `pye3d` follows it.

    python pye3d_cost.py FRAMES.npy FOCAL_PX

pye3d's wheel needs NumPy 1, so this runs in an environment of its own:

    pip install "numpy<2" "opencv-python-headless<4.12" pye3d
    pip install --no-deps pupil-detectors
"""

import sys
import time

import numpy as np
from pupil_detectors import Detector2D
from pye3d.detector_3d import CameraModel, Detector3D

FRAME_RATE_HZ, FRAMES = 30, 600

images = np.load(sys.argv[1])
detector = Detector2D()
model = Detector3D(CameraModel(focal_length=float(sys.argv[2]), resolution=images.shape[:0:-1]))
detecting_s = modelling_s = 0.0
for index in range(FRAMES):
    image, start_s = images[index % len(images)], time.process_time()
    pupil = detector.detect(image)
    detected_s = time.process_time()
    model.update_and_detect(pupil | {"timestamp": index / FRAME_RATE_HZ}, image)
    detecting_s += detected_s - start_s
    modelling_s += time.process_time() - detected_s
print(1 + modelling_s / detecting_s)
