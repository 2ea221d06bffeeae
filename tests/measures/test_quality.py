import ETDQualitizer as oracle
import numpy as np
import pytest

from benchlab.measures import quality


@pytest.mark.parametrize("seed", range(5))
def test_agrees_with_etdqualitizer_when_samples_are_lost(seed):
    rng = np.random.default_rng(seed)
    targets_deg = rng.uniform(-25, 25, (4, 2))
    gaze_deg = targets_deg[:, None] + 1 + rng.normal(size=(4, 40, 2)) @ rng.normal(0, 0.4, (2, 2))
    gaze_deg[rng.random((4, 40)) < 0.2] = np.nan
    pairs = list(zip(gaze_deg, targets_deg, strict=True))

    accuracies = [oracle.accuracy(*gaze.T, *target)[0] for gaze, target in pairs]
    assert quality.accuracy_deg(gaze_deg, targets_deg) == pytest.approx(accuracies)
    assert quality.rms_s2s_deg(gaze_deg) == pytest.approx([oracle.rms_s2s(*gaze.T)[0] for gaze in gaze_deg])
    assert quality.std_deg(gaze_deg) == pytest.approx([oracle.std(*gaze.T)[0] for gaze in gaze_deg])
    assert quality.bcea_deg2(gaze_deg) == pytest.approx([oracle.bcea(*gaze.T)[0] for gaze in gaze_deg])


def test_noise_averages_out_of_accuracy():
    assert quality.accuracy_deg([(-1, 0), (1, 0)], (0, 0)) == pytest.approx(0)


def test_too_few_samples_give_nan_and_never_zero():
    lost = (np.nan, np.nan)
    assert np.isnan(quality.accuracy_deg([lost, lost], (0, 0)))
    assert np.isnan(quality.rms_s2s_deg([(0, 0), lost, (1, 1)]))
    assert np.isnan(quality.std_deg([(0, 0), lost]))
    assert np.isnan(quality.bcea_deg2([(0, 0), (1, 1), lost]))
