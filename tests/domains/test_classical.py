"""Attacks on scikit-learn models, against closed forms, brute force and the models' own predict."""

import pickle
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn import cluster, datasets, ensemble, linear_model, neighbors, preprocessing, svm
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import advml
from advml.domains import classical
from advml.domains.classical import leaf_graph

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
KIND = np.arange(90) % 3
X = (RANDOM.normal(size=(90, 3)) + 1.5 * np.eye(3)[KIND]).round(1) * [100, 0.01, 1] + [0, 0, 50]
THREE = np.array(["ash", "elm", "oak"])[KIND]
TWO = np.where(KIND == 0, "yes", "no")
FREE = classical.Columns(X, bounds=(None, None))
SD = X.std(0)


def scaled(final):
    return make_pipeline(preprocessing.StandardScaler(), final)


def name(value):
    return type(value).__name__


def forest(seed=0):
    return ensemble.RandomForestClassifier(4, max_depth=3, random_state=seed)


def brute_force(model, x, p, target=None, fixed=()):
    """The nearest success among the points just either side of every threshold."""
    final, axes = model[-1], [[0.0] for _ in x]
    for k, each in enumerate(np.ravel(getattr(final, "estimators_", [final]))):
        seen = getattr(final, "estimators_features_", None)
        for j, cut in zip(each.tree_.feature, each.tree_.threshold, strict=True):
            j = j if j < 0 or seen is None or len(seen[k]) == len(x) else seen[k][j]
            if j >= 0 and j not in fixed:
                step = cut - model[0].transform([x])[0, j]
                axes[j] += [step - 1e-6, step + 1e-6]
    steps = np.array(list(product(*map(np.unique, axes))))
    answers = model.predict(x + steps * SD)
    won = answers != model.predict([x])[0] if target is None else answers == target
    return np.linalg.norm(steps[won], p, axis=1).min(initial=np.inf)


@pytest.mark.parametrize("labels", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize(
    "final",
    [
        *(svm.SVC(kernel=kernel) for kernel in ("linear", "poly", "rbf", "sigmoid")),
        svm.NuSVC(nu=0.3),
        linear_model.LogisticRegression(),
        MLPClassifier((8,), solver="lbfgs", max_iter=20, random_state=0),
    ],
    ids=name,
)
def test_smooth_classifiers_are_copied_and_fooled(final, labels):
    model = scaled(final).fit(X, labels)
    copied = model.classes_[classical.translate(model)(torch.tensor(X)).argmax(1)]
    assert (copied == model.predict(X)).mean() >= (1 if labels is TWO else 0.95)
    result = classical.minimal(model, X[:12], labels[:12], columns=FREE, steps=30)
    assert result.success.all()
    assert (model.predict(result.adversarial) != labels[:12]).all()
    assert (result.distance[model.predict(X[:12]) != labels[:12]] == 0).all()


@pytest.mark.parametrize(
    "final", [svm.SVR(), linear_model.Ridge(), MLPRegressor(max_iter=3, random_state=0)], ids=name
)
def test_regressors_are_copied(final):
    model = make_pipeline(preprocessing.RobustScaler(), PCA(2), final).fit(X, KIND)
    assert np.allclose(classical.translate(model)(torch.tensor(X)), model.predict(X))


@pytest.mark.parametrize(("norm", "dual"), [("l2", 2), ("linf", 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_linear_svm_gives_the_margin_over_the_dual_norm(norm, dual, dtype):
    model = scaled(svm.SVC(kernel="linear")).fit(X, TWO)
    result = classical.minimal(model, X.astype(dtype), norm=norm, columns=FREE)
    truth = abs(model.decision_function(X)) / np.linalg.norm(model[-1].coef_[0], dual)
    assert result.adversarial.numpy().dtype == dtype
    assert np.allclose(result.distance, truth, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("norm", ["l2", "linf"])
def test_a_linear_model_within_bounds_gives_what_a_solver_does(norm):
    model = scaled(linear_model.LogisticRegression()).fit(X, TWO)
    columns = classical.Columns(X, bounds=(X[0] - [0.1, 9, 9] * SD, X[0] + [0.1, 9, 9] * SD))
    found = classical.minimal(model, X[:1], norm=norm, columns=columns)
    sign = np.sign(model.decision_function(X[:1]))
    crossed = {"type": "ineq", "fun": lambda u: -sign * model.decision_function([X[0] + u * SD])}
    size = {"l2": np.linalg.norm, "linf": lambda u: abs(u).max()}[norm]
    limits = [(-0.1, 0.1), (-9, 9), (-9, 9)]
    best = minimize(size, [0.1, 0.2, 0.3], bounds=limits, constraints=crossed, tol=1e-9)
    assert abs(found.perturbation[0, 0]) == pytest.approx(0.1 * SD[0])
    assert found.distance.item() == pytest.approx(best.fun, rel=1e-3)


def test_k_means_gives_the_distance_to_the_voronoi_cell():
    model = scaled(cluster.KMeans(5, n_init=1, random_state=0)).fit(X)
    centres, x = model[-1].cluster_centers_, X[model.predict(X) != 2][:6]
    result = classical.minimal(model, x, target=2, columns=FREE)

    def lead(z):
        squares = ((z - centres) ** 2).sum(1)
        return np.delete(squares - squares[2], 2)

    for z, found in zip(model[0].transform(x), result.distance, strict=True):
        rule = {"type": "ineq", "fun": lead}
        best = minimize(lambda v, z=z: ((v - z) ** 2).sum(), centres[2], constraints=rule)
        assert 0.999 < found / best.fun**0.5 < 1.02


def test_an_outlier_is_brought_in_from_where_the_kernel_underflows():
    model = scaled(svm.OneClassSVM(nu=0.1)).fit(X)
    far = X[:4] + 300 * SD
    assert (model.score_samples(far) == 0).all()
    result = classical.minimal(model, far, target=1, columns=FREE)
    assert (model.predict(result.adversarial) == 1).all()
    nearest = np.linalg.norm((far[:, None] - X[model.predict(X) == 1]) / SD, axis=2).min(1)
    assert (result.distance.numpy() < 1.002 * nearest).all()


@pytest.mark.parametrize(("norm", "p"), [("l2", 2), ("linf", np.inf), ("l0", 0)])
@pytest.mark.parametrize(
    ("final", "labels", "target"),
    [
        (DecisionTreeClassifier(max_depth=4, random_state=0), THREE, None),
        (forest(), TWO, None),
        (forest(), THREE, "oak"),
        (ensemble.GradientBoostingClassifier(n_estimators=4, max_depth=2), TWO, None),
        (ensemble.GradientBoostingClassifier(n_estimators=2, max_depth=2), THREE, None),
        (ensemble.IsolationForest(n_estimators=3, max_samples=8, max_features=2), None, None),
    ],
    ids=name,
)
def test_exact_agrees_with_brute_force(final, labels, target, norm, p):
    model = scaled(final.set_params(random_state=0)).fit(X, labels)
    x = X[model.predict(X) != target][:2]
    result = classical.exact(model, x, norm=norm, target=target, columns=FREE)
    truth = [brute_force(model, row, p, target) for row in x]
    assert result.distance.tolist() == pytest.approx(truth, abs=1e-5)
    assert result.optimal.all()


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(0, 2), st.sampled_from([np.float32, np.float64]))
def test_the_search_is_sound_and_the_program_mends_a_poor_one(seed, fixed, dtype):
    model = scaled(forest(seed)).fit(X, THREE)
    columns = classical.Columns(X, fixed=[fixed], bounds=(None, None))
    x = X[seed % 90][None].astype(dtype)
    truth = brute_force(model, x[0].astype(float), 2, fixed=[fixed])
    quick = classical.minimal(model, x, columns=columns, steps=1)
    assert quick.distance.item() > truth - 1e-4
    assert quick.adversarial[0, fixed] == x[0, fixed]
    with pytest.MonkeyPatch.context() as patch:
        module = classical.minimum
        patch.setattr(module, "search", lambda *_: classical.search.Best())
        proved = classical.exact(model, x, columns=columns)
    assert proved.distance.item() == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "final",
    [forest(), ensemble.HistGradientBoostingClassifier(max_iter=5, learning_rate=1)],
    ids=name,
)
def test_trees_are_crossed_by_the_last_digit(final, dtype):
    steps = preprocessing.MinMaxScaler(), SelectKBest(k=2), final
    model, x = make_pipeline(*steps).fit(X, TWO), X[:10].astype(dtype)
    found = classical.minimal(model, x, columns=FREE, steps=4).adversarial.numpy()
    assert (model.predict(found) != model.predict(x)).all()
    assert (model.predict(np.nextafter(found, x)) == model.predict(x)).all()


def test_an_impossible_attack_is_proved_so():
    model = forest().fit(X, TWO)
    columns = classical.Columns(X, bounds=(X[0] - 1e-3 * SD, X[0] + 1e-3 * SD))
    result = classical.exact(model, X[:1], columns=columns)
    assert result.lower.isinf().all()
    assert "succeeded on 0 of 1" in result.summary()
    assert "Proved optimal on 1 of 1" in result.summary()


def test_the_solver_does_not_take_a_tied_vote_for_a_win():
    train, test, y, _ = train_test_split(
        *datasets.load_breast_cancer(return_X_y=True), random_state=0
    )
    model = ensemble.RandomForestClassifier(20, random_state=0).fit(train, y)
    result = classical.exact(model, test[[-13]], columns=classical.Columns(train), seconds=600)
    assert result.success.all()
    assert result.optimal.all()


def test_a_solver_that_runs_out_of_time_claims_no_proof():
    model = ensemble.RandomForestClassifier(30, random_state=0).fit(X, TWO)
    result = classical.exact(model, X[:1], columns=FREE, seconds=1e-9)
    assert result.success.all()
    assert not result.optimal.any()


class Frame:
    """As much of a data frame as the attacks use."""

    def __init__(self, values, columns):
        self.values, self.columns = values, columns

    def __array__(self, dtype=None, copy=None):
        return self.values.copy()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("final", [svm.SVC(), forest()], ids=name)
def test_frames_grid_searches_and_seeds(final):
    model = GridSearchCV(scaled(final), {}, cv=2).fit(X, THREE)
    model.best_estimator_[0].feature_names_in_ = np.array(["a", "b", "c"], object)
    columns, x = classical.Columns(Frame(X, "abc"), fixed="b"), Frame(X[:3], "abc")
    saved, state = pickle.dumps(model), torch.get_rng_state()
    first, again = (classical.minimal(model, x, columns=columns, steps=9) for _ in range(2))
    assert first.success.any()
    assert torch.equal(first.adversarial, again.adversarial)
    assert (first.perturbation[:, 1] == 0).all()
    assert pickle.dumps(model) == saved
    assert torch.equal(state, torch.get_rng_state())
    assert len(classical.minimal(model, X[:0])) == 0
    with pytest.raises(ValueError, match="in that order"):
        classical.minimal(model, Frame(X, "cba"))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (neighbors.KNeighborsClassifier(), "not a known tree"),
        (ensemble.AdaBoostClassifier(n_estimators=2), "not a known tree"),
        (make_pipeline(preprocessing.Normalizer(), forest()), "mixes columns"),
        (make_pipeline(preprocessing.FunctionTransformer(np.cos), forest()), "not monotone"),
        (make_pipeline(PCA(), forest()), "mixes columns"),
    ],
    ids=name,
)
def test_a_model_that_cannot_be_read_is_searched_by_queries_and_never_proved(model, reason):
    model, columns = model.fit(X, KIND), classical.Columns(X, continuous=...)
    with pytest.raises(TypeError, match=reason):
        classical.exact(model, X[:2], columns=columns)
    with pytest.raises(ValueError, match="need a range"):
        classical.minimal(model, X[:2])
    found = classical.minimal(model, X[:2], columns=columns).adversarial.numpy()
    assert (model.predict(found) != model.predict(X[:2])).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (neighbors.KNeighborsClassifier(), "KNeighborsClassifier is not supported"),
        (svm.SVC(kernel=lambda a, b: np.tanh(a @ b.T)), "kernel"),
        (make_pipeline(preprocessing.Normalizer(), svm.SVC()), "must be linear"),
        (make_pipeline(preprocessing.MinMaxScaler(clip=True), svm.SVC()), "must be linear"),
    ],
    ids=name,
)
def test_what_cannot_be_copied_is_refused(model, message):
    with pytest.raises(TypeError, match=message):
        classical.translate(model.fit(X, KIND))


def test_columns_of_very_different_sizes_do_not_defeat_the_default():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    assert classical.minimal(scaled(svm.SVC()).fit(x, y), x[:20], steps=30).success.all()


def test_inference_mode_changes_nothing():
    model = scaled(svm.SVC()).fit(X, THREE)
    outside = classical.minimal(model, X[:3], columns=classical.Columns(X), steps=9)
    with torch.inference_mode():
        inside = classical.minimal(model, X[:3], columns=classical.Columns(X), steps=9)
    assert torch.equal(inside.adversarial, outside.adversarial)


def test_bad_arguments_are_refused():
    with pytest.raises(NotFittedError):
        classical.minimal(svm.SVC(), X)
    with pytest.raises(TypeError, match=r"classical\.translate"):
        classical.minimal(linear_model.Ridge().fit(X, KIND), X)
    model = svm.SVC().fit(X, THREE)
    with pytest.raises(ValueError, match="the model's answers are"):
        classical.minimal(model, X, KIND)
    with pytest.raises(TypeError, match=r"classical\.minimal"):
        classical.exact(model, X)
    with pytest.raises(TypeError, match="several labels"):
        classical.minimal(forest().fit(X, np.eye(3)[KIND]), X)


def test_behaviour_matches_the_revision():
    waves = np.sin(0.7 * np.arange(480.0) ** 1.5).reshape(80, 6)
    labels = waves.sum(1) > 0
    models = svm.SVC(tol=1e-8), ensemble.RandomForestClassifier(15, random_state=0)
    found = [
        float(classical.minimal(model.fit(waves, labels), waves[:4], steps=6).distance.sum())
        for model in models
    ]
    assert (advml.revisions.REVISIONS["classical"], found) == (
        2,
        pytest.approx([2.74305, 1.34418], abs=1e-4),
    ), 'If this change is meant, raise "classical" in advml.revisions.REVISIONS.'


def test_a_model_with_coefficients_need_not_be_linear():
    with pytest.raises(TypeError, match="not supported"):
        classical.translate(scaled(linear_model.PoissonRegressor()).fit(X, KIND))


@pytest.mark.parametrize("categories", [None, [0]], ids=["intervals", "sets of categories"])
def test_testing_only_the_moved_columns_finds_the_same_rows(categories, monkeypatch):
    x = np.c_[np.arange(len(X)) % 7, X]
    settings = {"max_iter": 6, "min_samples_leaf": 3, "categorical_features": categories}
    model = ensemble.HistGradientBoostingClassifier(**settings).fit(x, (KIND + x[:, 0] % 3) % 3)
    found, columns = [], classical.Columns(x, categorical=[0])
    for limit in 0, np.inf:
        monkeypatch.setattr(leaf_graph, "MANY_RUNS", limit)
        found.append(classical.minimal(model, x[:5], columns=columns, steps=4))
    assert found[0].success.all()
    assert torch.equal(found[0].adversarial, found[1].adversarial)
