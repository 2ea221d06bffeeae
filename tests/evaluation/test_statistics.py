import numpy as np
import pandas as pd
from pytest import approx

from benchlab.evaluation.outcomes import METHODS, OUTCOMES
from benchlab.evaluation.statistics import compare_lenses, compare_pair, mean_interval
from benchlab.study.analysis import Primary

# Student's 1908 data on extra hours of sleep. The expected values are those that R's t.test prints for them.
SUBJECTS = list("abcdefghij")
FIRST = pd.Series([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0], SUBJECTS)
SECOND = pd.Series([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4], SUBJECTS)


def test_a_paired_comparison_gives_the_textbook_result():
    result = compare_pair(FIRST, SECOND)
    interval = [result[f"difference{end}"] for end in ("", "_low", "_high")]
    assert interval == approx([-1.58, -2.4598858, -0.7001142])
    assert result["p"] == approx(0.002833, abs=1e-6)
    assert result["effect_size_dz"] == approx(-4.0621 / np.sqrt(10), abs=1e-4)
    assert np.isnan(result["ratio"])  # of negative values


def test_too_few_subjects_give_no_p_value_and_one_gives_no_interval():
    assert np.isnan(compare_pair(FIRST[:5], SECOND[:5])["p"])
    assert compare_pair(FIRST[:6], SECOND[:6])["p"] > 0
    assert mean_interval(pd.Series([2.0, np.nan])) == approx((2.0, np.nan, np.nan, 1), nan_ok=True)
    assert np.isnan(compare_pair(FIRST, FIRST)["p"])


def test_the_ratio_is_the_geometric_mean():
    assert compare_pair(pd.Series([2.0, 24.0]), pd.Series([1.0, 3.0]))["ratio"] == approx(4)


def test_a_missing_lens_drops_a_subject_from_its_pairs_only_and_tests_are_adjusted_together():
    index = pd.MultiIndex.from_product([SUBJECTS, ["x", "hyperbolic", "codesigned"], METHODS])
    columns = [measure.column for measure in OUTCOMES.values()]
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (len(index), len(columns))), index, columns)
    table = table.rename_axis(["subject", "lens", "method"]).reset_index()
    table.loc[table["lens"] == "codesigned", columns] /= 2
    result = compare_lenses(table.query("not (subject == 'c' and lens == 'x')"), Primary())

    pairs = set(result[["lens", "against", "subjects", "dropped"]].itertuples(index=False, name=None))
    assert pairs == {
        ("codesigned", "hyperbolic", 10, ""),
        ("codesigned", "x", 9, "c"),
        ("hyperbolic", "x", 9, "c"),
    }
    primary = result[result["primary"]].squeeze()
    assert (primary["method"], primary["outcome"]) == ("network", "axial_gaze_error")
    assert primary["ratio_high"] < 1
    ordered = result.sort_values("p")
    tests = 3 * len(OUTCOMES) * len(METHODS)
    ranks = np.arange(1, tests + 1)
    raised = ordered["p"].to_numpy() * tests * np.sum(1 / ranks) / ranks
    assert ordered["p_adjusted"].tolist() == approx([min(1, *raised[i:]) for i in range(tests)])
