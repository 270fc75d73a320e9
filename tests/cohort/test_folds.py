from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lesionkit.cohort import folds
from lesionkit.cohort.case import Case
from lesionkit.cohort.duplicates import merge_duplicates
from lesionkit.errors import UserError

lesions = st.lists(st.tuples(st.integers(0, 40), st.sampled_from(["a", "b", "c", None])), min_size=12, max_size=90)


def cohort(**patients):
    return [Case(f"{label}{n}", f"{label}{n}", label=label) for label, count in patients.items() for n in range(count)]


@given(lesions, st.integers(2, 6), st.integers(0, 99))
def test_no_split_shares_a_patient_and_each_case_is_tested_once(lesions, count, seed):
    cases = [Case(str(n), f"p{patient}", label=label) for n, (patient, label) in enumerate(lesions)]
    fold_of = folds.assign_folds(cases, count, seed)
    assert fold_of == folds.assign_folds(cases[::-1], count, seed)
    tested = []
    for fold in set(fold_of.values()):
        split = folds.make_split(cases, fold_of, fold, seed)
        sides = [{case.patient_id for case in split.cases(cases, role)} for role in ("train", "val", "test")]
        assert sum(map(len, sides)) == len(set.union(*sides)) == len({case.patient_id for case in cases})
        tested += [case.case_id for case in split.cases(cases, "test")]
    assert sorted(tested) == sorted(case.case_id for case in cases)


def test_folds_are_stratified_and_validation_takes_an_eighth():
    cases = cohort(a=80, b=10)
    split = folds.make_split(cases, folds.assign_folds(cases, 5, 0), 2, 0)
    assert Counter(case.label for case in split.cases(cases, "test")) == {"a": 16, "b": 2}
    assert Counter(case.label for case in split.cases(cases, "val")) == {"a": 8, "b": 1}


def test_unlabelled_patients_move_no_one_else():
    cases = cohort(a=9, b=7)
    more = folds.assign_folds([*cases, *(Case(f"u{n}", f"u{n}") for n in range(8))], 3, 0)
    assert folds.assign_folds(cases, 3, 0).items() <= more.items()


def test_too_few_patients_are_refused_with_counts_and_setting():
    with pytest.raises(UserError, match=r"a 9, b 3\. Use --folds 3"):
        folds.require_patients(cohort(a=9, b=3), ["a", "b"], 5)


def test_a_half_filled_fold_column_is_refused():
    with pytest.raises(UserError, match="but not for:\n  y"):
        folds.assign_folds([Case("x", "x", fold=0), Case("y", "y")], 2, 0)


def test_a_scan_under_two_names_is_one_patient_across_manifests_and_a_mistake_within_one():
    cases = [Case("a", "a"), Case("b", "b"), Case("c", "c", manifest=1)]
    assert [case.patient_id for case in merge_duplicates(cases, {"a": "1", "b": "2", "c": "1"})] == ["a", "b", "a"]
    with pytest.raises(UserError, match=r"a \(patient a\) and b \(patient b\)"):
        merge_duplicates(cases, {"a": "1", "b": "1", "c": "2"})
