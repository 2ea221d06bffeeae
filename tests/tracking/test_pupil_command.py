import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchlab.errors import InputError
from benchlab.measures import ellipse_iou
from benchlab.rendering import Scene, View, render
from benchlab.workflows.pupils import find_pupils

ELLIPSE = ["cx", "cy", "major", "minor", "angle_deg"]


@pytest.fixture(scope="module")
def eye():
    """A grey picture from 0 to 1, and its true pupil."""
    image = render(Scene(gaze_deg=(8, 2), camera_tilt_deg=10), View(240, 180, 260))
    return np.clip(cv2.GaussianBlur(image.radiance, (0, 0), 0.7) * 1.3, 0, 1), np.array(image.pupil)


@pytest.fixture
def picture(eye):
    return (eye[0] * 255).astype(np.uint8)


def write_video(path, pictures):
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, pictures[0].shape[::-1])
    for picture in pictures:
        video.write(cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR))
    video.release()


def test_the_command_writes_a_row_for_each_image_and_a_sheet(benchlab_cli, tmp_path, eye, picture):
    folder = tmp_path / "yeux, série 1"
    (folder / "deeper").mkdir(parents=True)
    for name, pixels in {"eye_10.PNG": picture, "eye_9.png": picture * 0, "deeper/a.png": picture}.items():
        Image.fromarray(pixels).save(folder / name)
    for clutter in ("._eye_9.png", "notes.txt", "Thumbs.db"):
        (folder / clutter).write_text("not an image")
    csv, sheet = tmp_path / "new" / "pupils.csv", tmp_path / "sheet.png"
    result = benchlab_cli("pupil", folder, folder / "eye_9.png", "--csv", csv, "--overlay", sheet)

    assert "2 of 3 frames" in result.stdout
    table = pd.read_csv(csv)
    assert list(table) == ["file", *ELLIPSE, "confidence"]
    assert list(table["file"]) == [str(folder / name) for name in ("deeper/a.png", "eye_9.png", "eye_10.PNG")]
    assert (ellipse_iou(table[ELLIPSE].iloc[::2], eye[1]) > 0.85).all()
    assert csv.read_text(encoding="utf-8").splitlines()[2].endswith(",,,,,,0")
    red, green, _ = np.asarray(Image.open(sheet)).astype(int).T
    assert np.count_nonzero(green - red > 100) > 100


def test_depth_colour_format_and_size_make_no_difference(tmp_path, eye, picture):
    grey, true = eye
    same_size = {
        "16-bit.png": (grey * 65535).astype(np.uint16),
        "10-bit.tif": (grey * 1023).astype(np.uint16),
        "16-bit-colour.png": np.dstack([(grey * 1023).astype(np.uint16)] * 3),
        "float.tiff": grey,
        "tinted.jpg": (picture[..., None] * [1, 0.6, 0.9]).astype(np.uint8),
        "alpha.png": cv2.cvtColor(picture, cv2.COLOR_GRAY2BGRA),
        "plain.bmp": picture,
        "plain.pgm": picture,
    }
    for name, pixels in same_size.items():
        cv2.imwrite(str(tmp_path / name), pixels)
    Image.fromarray(picture).convert("P").save(tmp_path / "palette.png")
    turned = Image.Exif()
    turned[0x0112] = 6  # a phone held sideways
    Image.fromarray(np.rot90(picture)).save(tmp_path / "phone.jpg", exif=turned)
    table = find_pupils([tmp_path], tmp_path / "pupils.csv").table
    assert len(table) == len(same_size) + 2
    assert (ellipse_iou(table[ELLIPSE], true) > 0.85).all()

    for scale in (0.5, 9):
        path = tmp_path / f"times-{scale}.png"
        cv2.imwrite(str(path), cv2.resize(picture, None, fx=scale, fy=scale))
        found = find_pupils([path], tmp_path / "pupils.csv").table[ELLIPSE]
        assert ellipse_iou(found, [*(true[:2] + 0.5) * scale - 0.5, *true[2:4] * scale, true[4]]) > 0.8


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (17, 16), (16, 3000)])
def test_an_image_of_any_shape_gets_a_row(tmp_path, shape):
    cv2.imwrite(str(tmp_path / "odd.png"), np.random.default_rng(0).integers(0, 255, shape, np.uint8))
    assert len(find_pupils([tmp_path / "odd.png"], tmp_path / "out.csv", tmp_path / "sheet.jpg").table) == 1


def test_videos_and_stacks_give_a_numbered_row_for_each_frame(tmp_path, eye, picture):
    pictures = [picture, picture * 0, np.roll(picture, 10, axis=1)]
    write_video(tmp_path / "a.avi", pictures)
    cv2.imwritemulti(str(tmp_path / "b.tif"), pictures)
    cv2.imwrite(str(tmp_path / "c.png"), picture)
    find_pupils([tmp_path], tmp_path / "pupils.csv")
    table = pd.read_csv(tmp_path / "pupils.csv")
    np.testing.assert_array_equal(table["frame"], [0, 1, 2, 0, 1, 2, np.nan])
    np.testing.assert_allclose(table["cx"] - eye[1][0], [0, np.nan, 10, 0, np.nan, 10, 0], atol=1.5)


def test_damaged_files_are_all_named_and_nothing_is_written(benchlab_cli, tmp_path, picture):
    cv2.imwrite(str(tmp_path / "good.png"), picture)
    write_video(tmp_path / "cut.avi", [picture] * 12)
    damaged = {
        "empty.png": b"",
        "text.jpg": b"not an image",
        "half.png": (tmp_path / "good.png").read_bytes()[:2000],
        "huge.pgm": b"P5 60000 60000 255 ",
        "text.mp4": b"not a video",
        "cut.avi": (whole := (tmp_path / "cut.avi").read_bytes())[: len(whole) // 2],
    }
    for name, content in damaged.items():
        (tmp_path / name).write_bytes(content)
    csv = tmp_path / "pupils.csv"
    csv.write_text("earlier results")
    message = benchlab_cli("pupil", tmp_path, "--csv", csv, status=2).stderr
    assert all(name in message for name in damaged)
    assert csv.read_text() == "earlier results"

    table, skipped = find_pupils([tmp_path], csv, skip_unreadable=True)
    assert len(skipped) == len(damaged)
    assert table["file"].str.endswith("good.png").sum() == 1


@pytest.mark.parametrize(
    ("source", "csv", "overlay", "cause"),
    [
        ("gone.png", "out.csv", None, "no such file"),
        ("empty", "out.csv", None, "no images or videos"),
        ("eye.png", "eye.png", None, "name of an image"),
        ("eye.png", "empty", None, "no file can be made"),
        ("eye.png", "eye.png/out.csv", None, "no file can be made"),
        ("eye.png", "out.csv", "eye.png", "one of the inputs"),
        ("eye.png", "out.csv", "sheet.docx", r"\.png or \.jpg"),
    ],
)
def test_bad_paths_are_refused_and_nothing_changes(tmp_path, picture, source, csv, overlay, cause):
    (tmp_path / "empty").mkdir()
    cv2.imwrite(str(tmp_path / "eye.png"), picture)
    with pytest.raises(InputError, match=cause):
        find_pupils([tmp_path / source], tmp_path / csv, overlay and tmp_path / overlay)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["empty", "eye.png"]
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "eye.png"), cv2.IMREAD_UNCHANGED), picture)
