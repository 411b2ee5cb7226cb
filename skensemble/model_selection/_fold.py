"""Fit and score the groups of candidates in one fold."""

import operator
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from traceback import format_exc
from typing import Any

import numpy as np
from sklearn.base import clone

from skensemble._compat import check_method_params, private_name, safe_indexing
from skensemble._engine.depthwise.guide import Guide, regrowing
from skensemble._engine.reuse import reusing
from skensemble._estimator.base import with_known_output
from skensemble.ensemble._bagged.out_of_bag import LeakError, OutOfBag, without_members
from skensemble.model_selection._cuts import cut_estimator, outputs
from skensemble.model_selection._out_of_bag import scored_rows, without_target
from skensemble.model_selection._plan import Group, Params, configured, last_step
from skensemble.model_selection._scoring import ScoredRows
from skensemble.model_selection._steps import SharedSteps, with_steps

# For each candidate by its number, the record that scikit-learn keeps of a fit.
Results = dict[int, dict[str, Any]]


@dataclass(frozen=True)
class Problem:
    """What all folds of a search have in common."""

    estimator: Any
    candidates: list[Params]
    X: Any
    y: Any
    fit_params: Params
    scorer: Any
    score_params: Params
    scoring: Any  # As the user gave it.
    error_score: Any
    return_train_score: bool

    def rows(self, rows: np.ndarray, params: Params) -> ScoredRows:
        """Return some rows with their part of the metadata."""
        y = None if self.y is None else safe_indexing(self.y, rows)
        return ScoredRows(safe_indexing(self.X, rows), y, check_method_params(self.X, params, rows))


class Fold:
    """One split of the rows. With no `test` rows, candidates are scored out of bag."""

    def __init__(self, problem: Problem, train: Any, test: Any, seed: int) -> None:
        self._problem, self._train, self._test, self._seed = problem, train, test, seed
        self._steps = SharedSteps(without_target if test is None else operator.call)
        self._made: dict[Any, Any] = {}
        self._lineage, self._guides = "", dict[int, Guide]()

    def evaluate(self, group: Group) -> Results:
        """Return the results of a group. A candidate that cannot be read off its fit is fitted."""
        if self._test is None:
            return self._out_of_bag(group)
        results: Results = {}
        if group.steps is not None:
            try:
                self._read_off(*self._fit(group), group, results)
            except Exception:
                # A candidate's own error comes again in its plain fit, which needs the memory.
                self._made.clear()
        names = {"test_scores", "train_scores" if self._problem.return_train_score else "fit_time"}
        lacking = [i for i in group.differences if not names <= results.get(i, {}).keys()]
        return results | {index: self._fit_plainly(index) for index in lacking}

    def _fit_plainly(self, index: int) -> dict[str, Any]:
        problem = self._problem
        result: dict[str, Any] = private_name("model_selection._validation", "_fit_and_score")(
            clone(problem.estimator),
            problem.X,
            problem.y,
            scorer=problem.scorer,
            train=self._train,
            test=self._test,
            verbose=0,
            parameters=problem.candidates[index],
            fit_params=problem.fit_params,
            score_params=problem.score_params,
            return_train_score=problem.return_train_score,
            return_times=True,
            error_score=problem.error_score,
        )
        return result

    @cached_property
    def _training(self) -> ScoredRows:
        return self._problem.rows(self._train, self._problem.fit_params)

    @cached_property
    def _scored(self) -> dict[str, ScoredRows]:
        problem, scored = self._problem, {}
        if self._test is not None:
            scored["test_scores"] = problem.rows(self._test, problem.score_params)
        if problem.return_train_score:
            params = check_method_params(problem.X, problem.score_params, self._train)
            scored["train_scores"] = ScoredRows(self._training.X, self._training.y, params)
        return scored

    def _fit(self, group: Group) -> tuple[Any, float]:
        """Return the fitted estimator of a group, and each candidate's share of the seconds."""
        started, rows = time.perf_counter(), self._training
        estimator = configured(self._problem.estimator, group.params)
        last = last_step(estimator)[1]
        if vars(last).get("random_state", 0) is None:
            last.random_state = self._seed
        if group.lineage != self._lineage:
            self._lineage, self._guides = group.lineage, {}
        with reusing(self._made), regrowing(self._guides) if group.lineage else nullcontext():
            self._steps.fit(estimator, group.steps or [], rows.X, rows.y, **rows.params)
        return estimator, (time.perf_counter() - started) / len(group.differences)

    def _read_off(self, estimator: Any, fit_time: float, group: Group, results: Results) -> None:
        """Add each candidate's scores on the test rows and the training rows to `results`."""
        problem, last = self._problem, last_step(estimator)[1]
        for name, rows in self._scored.items():
            started = time.perf_counter()
            earlier, X = self._steps.prepared(estimator, name, rows.X)
            scores: dict[Any, Any] = {}
            for indices, output in outputs(last, X, group.differences, out_of_bag=False):
                # Limits that do not bind give equal outputs, which a metric scores alike.
                digest = rows.digest(problem.scoring, output)
                for index in indices:
                    if (key := digest or index) not in scores:
                        cut = cut_estimator(last, group.differences[index])
                        cut = cut if output is None else with_known_output(cut, X, output)
                        whole = with_steps(estimator, earlier, cut)
                        scores[key] = rows.score(problem.scorer, problem.scoring, whole, cut, X)
                    results.setdefault(index, _record(fit_time))[name] = scores[key]
            if name == "test_scores":
                _share_score_time(results, started)

    def _out_of_bag(self, group: Group) -> Results:
        problem = self._problem
        try:
            estimator, fit_time = self._fit(group)
        except Exception as error:
            if problem.error_score == "raise" or isinstance(error, LeakError):
                raise
            return self._after_failure(group, format_exc())
        started = time.perf_counter()
        results = {
            index: _record(fit_time) | {"test_scores": score}
            for index, score in self._out_of_bag_scores(estimator, group)
        }
        _share_score_time(results, started)
        self._read_off(estimator, fit_time, group, results)
        return results

    def _after_failure(self, group: Group, error: str) -> Results:
        """Try the candidates of a group one by one, or record the failure of the only one."""
        problem, results = self._problem, dict[int, Any]()
        if len(group.differences) == 1:
            scores = dict.fromkeys(("test_scores", *self._scored), problem.error_score)
            return dict.fromkeys(group.differences, _record(0.0) | scores | {"fit_error": error})
        for index in group.differences:
            alone = replace(group, params=problem.candidates[index], differences={index: {}})
            results |= self._out_of_bag(alone)
        return results

    def _out_of_bag_scores(self, estimator: Any, group: Group) -> Iterator[tuple[int, Any]]:
        problem, last = self._problem, last_step(estimator)[1]
        out_of_bag, scored = OutOfBag(last), np.array([-1])
        codes = out_of_bag.read_target(problem.y)
        all_X = self._steps.prepared(estimator, "train_scores", self._training.X)[1]
        for indices, output in outputs(last, all_X, group.differences, out_of_bag=True):
            assert output is not None
            before, scored = scored, scored_rows(out_of_bag, codes, output)
            if not np.array_equal(before, scored):
                rows = problem.rows(scored, problem.score_params)
                earlier, X = self._steps.prepared(estimator, None, rows.X)
            for index in indices:
                cut = cut_estimator(last, group.differences[index])
                cut = with_known_output(cut, X, output[scored], **without_members())
                whole = with_steps(estimator, earlier, cut)
                yield index, rows.score(problem.scorer, problem.scoring, whole, cut, X)


def _record(fit_time: float) -> dict[str, Any]:
    return {"fit_error": None, "fit_time": fit_time, "score_time": 0.0}


def _share_score_time(results: Results, started: float) -> None:
    seconds = time.perf_counter() - started
    for result in results.values():
        result["score_time"] = seconds / len(results)
