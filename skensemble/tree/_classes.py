"""Single decision trees."""

from abc import ABCMeta
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils import Bunch, Tags
from sklearn.utils.metadata_routing import UNUSED

from skensemble._compat import passes_for_stock
from skensemble._engine import Sample, TreeEnsemble, encode, grow, pruning_path
from skensemble._engine.reuse import reused
from skensemble._estimator.base import atomic_fit
from skensemble._estimator.outputs import (
    PerOutput,
    likeliest,
    logarithm,
    partial_dependence_hook,
    split_outputs,
    squeeze_outputs,
)
from skensemble._estimator.parameters import CLASSIFICATION_CRITERIA, parameters
from skensemble._estimator.seeds import root_seed
from skensemble._estimator.unseen import following_rare_levels
from skensemble._input.targets import multiply_weights, read_target, read_weights
from skensemble.tree._base import BaseTree, describe_tree
from skensemble.tree._rules import (
    class_factors,
    make_rules,
    make_target,
    replace_deprecated_criterion,
)
from skensemble.tree._view import tree_view


@parameters()
class BaseDecisionTree(MultiOutputMixin, BaseTree, metaclass=ABCMeta):
    """What classification and regression trees share.

    Methods take `check_input` as scikit-learn's do. Input is read in any case, since that is
    cheap; False only skips the search for infinities when predicting.
    """

    __metadata_request__fit = {"check_input": UNUSED}
    __metadata_request__predict = {"check_input": UNUSED}

    criterion: str = "squared_error"
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: int | float | str | None = None
    random_state: Any = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A weight of zero drops the row.
        check_input : bool, default=True
            Accepted for compatibility. Training input is always checked.

        Returns
        -------
        self : object
            The fitted tree.
        """
        if sparse.issparse(y):  # scikit-learn's trees raise TypeError, and its forests ValueError.
            raise TypeError("Sparse data was passed for y, which must be dense. Pass y.toarray().")
        matrix = self._read_training(X, self.categorical_features)
        schema, weight = self.schema_, read_weights(sample_weight, matrix.shape[0])
        classes, y = read_target(self, y, matrix.shape[0], multi_output=True)
        weight = multiply_weights(weight, class_factors(self, classes, y, weight))
        target = make_target(self.criterion, y, classes, weight)
        rules = make_rules(self, schema, target, weight)
        columns = reused(encode, matrix, schema.n_levels, self.splitter)
        (tree,) = grow(columns, target, [Sample(root_seed(self.random_state), weight)], rules)
        trees = (following_rare_levels(tree, schema),)
        self.model_ = TreeEnsemble(trees, n_features=schema.n_features, n_classes=target.n_classes)
        describe_tree(self, schema, classes, y.shape[1])
        return self

    @property
    def tree_(self) -> Any:
        """The nodes as read-only arrays, in scikit-learn's layout."""
        return tree_view(self.model_, self.schema_)

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned copy of the tree, and list the steps by which pruning undoes it.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training rows. Values may be missing.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels or values to learn.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each row counts. A weight of zero drops the row.

        Returns
        -------
        path : Bunch
            `ccp_alphas` holds the values of `ccp_alpha` at which a branch is cut, and
            `impurities` the total impurity of the leaves that then remain.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        ccp_alphas, impurities = pruning_path(unpruned.model_.trees[0])
        return Bunch(ccp_alphas=ccp_alphas, impurities=impurities)


@passes_for_stock
@parameters(criterion=CLASSIFICATION_CRITERIA)
class DecisionTreeClassifier(ClassifierMixin, BaseDecisionTree):
    """A classification tree, grown by an exact search for the best split of each node.

    Parameters
    ----------
    criterion : {'entropy', 'gain_ratio', 'gini', 'log_loss', 'misclassification'}, default='gini'
        The impurity that splits reduce. "log_loss" is another name for "entropy", and
        "misclassification" is the share of a node outside its largest class.
        "gain_ratio" divides the gain in entropy by the entropy of the split itself.

    splitter : {'best', 'random'}, default='best'
        Whether each candidate feature offers its best threshold, or one drawn at
        random.

    max_depth : int >= 1 or None, default=None
        The most splits between the root and a leaf. None sets no limit.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1
        A split must leave this many rows on each side. A float is a share of the
        training rows, rounded up.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_features : int >= 1 or float in (0.0, 1.0] or {'log2', 'sqrt'} or None, default=None
        How many features are drawn as candidates at each node: a count, a share, a
        function of the number of features, or None for all. More are drawn if those are
        constant in the node.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    monotonic_cst : array-like or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free. For two classes the prediction is the second class's
        probability. More classes, and several outputs, cannot be constrained.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    class_weight : dict or list or {'balanced'} or None, default=None
        A factor on the sample weights of each class, as `{label: weight}`, or a list
        with one such dict for each output. "balanced" gives every class the same total.

    Attributes
    ----------
    model_ : object
        The fitted model as one value, which this package's tools read. Its fields may
        change between releases.

    schema_ : object
        What each column was at fit, by which later input is read. Its fields may change
        between releases.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    n_outputs_ : int
        The number of columns of y.

    classes_ : ndarray of shape (n_classes,), or a list with one for each output
        The labels, sorted.

    n_classes_ : int or ndarray of shape (n_outputs,)
        The number of classes.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that the splits remove.

    max_features_ : int
        The count that `max_features` came to.

    tree_ : Tree
        The nodes as read-only arrays, in scikit-learn's layout.

    See Also
    --------
    DecisionTreeRegressor : The same method for values.
    RandomForestClassifier : Many such trees, averaged.
    MultiwayTreeClassifier : A tree with a child for each level of a category.

    References
    ----------
    .. [1] L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression
       Trees", Wadsworth, 1984.

    Examples
    --------
    >>> from skensemble.tree import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> tree.predict([[3], [7]]).tolist()
    ['low', 'high']
    """

    __metadata_request__predict_proba = {"check_input": UNUSED}

    criterion: str = "gini"
    class_weight: Any = None

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the label with the most weight in each row's leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        check_input : bool, default=True
            False lets infinite values through. X is checked in all other ways.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted labels.

        See Also
        --------
        predict_proba : The probability of each class.
        """
        fractions = self._leaf_values(X, check_input)
        return likeliest(split_outputs(fractions, self.classes_), self.classes_)

    def predict_proba(self, X: Any, check_input: bool = True) -> PerOutput:
        """Return each class's share of the weight in each row's leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        check_input : bool, default=True
            False lets infinite values through. X is checked in all other ways.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes), or a list of them
            The probabilities, in the order of `classes_`. With several outputs there is one
            array for each.

        See Also
        --------
        predict : The predicted labels.
        """
        return split_outputs(self._leaf_values(X, check_input), self.classes_)

    def predict_log_proba(self, X: Any) -> PerOutput:
        """Return the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes), or a list of them
            The natural logarithms of the probabilities, in the order of `classes_`. With
            several outputs there is one array for each.

        See Also
        --------
        predict_proba : The probabilities themselves.
        """
        return logarithm(self.predict_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@passes_for_stock
@parameters()
class DecisionTreeRegressor(RegressorMixin, BaseDecisionTree):
    """A regression tree, grown by an exact search for the best split of each node.

    Parameters
    ----------
    criterion : {'absolute_error', 'poisson', 'squared_error'}, default='squared_error'
        The loss that splits reduce. Leaves predict the median under "absolute_error"
        and the mean otherwise. "poisson" needs targets that are not negative.

    splitter : {'best', 'random'}, default='best'
        Whether each candidate feature offers its best threshold, or one drawn at
        random.

    max_depth : int >= 1 or None, default=None
        The most splits between the root and a leaf. None sets no limit.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1
        A split must leave this many rows on each side. A float is a share of the
        training rows, rounded up.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_features : int >= 1 or float in (0.0, 1.0] or {'log2', 'sqrt'} or None, default=None
        How many features are drawn as candidates at each node: a count, a share, a
        function of the number of features, or None for all. More are drawn if those are
        constant in the node.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    monotonic_cst : array-like or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free. For two classes the prediction is the second class's
        probability. More classes, and several outputs, cannot be constrained.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    Attributes
    ----------
    model_ : object
        The fitted model as one value, which this package's tools read. Its fields may
        change between releases.

    schema_ : object
        What each column was at fit, by which later input is read. Its fields may change
        between releases.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    n_outputs_ : int
        The number of columns of y.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that the splits remove.

    max_features_ : int
        The count that `max_features` came to.

    tree_ : Tree
        The nodes as read-only arrays, in scikit-learn's layout.

    See Also
    --------
    DecisionTreeClassifier : The same method for classes.
    RandomForestRegressor : Many such trees, averaged.
    LinearTreeRegressor : A tree with a regression in each leaf.

    References
    ----------
    .. [1] L. Breiman, J. Friedman, R. Olshen and C. Stone, "Classification and Regression
       Trees", Wadsworth, 1984.

    Examples
    --------
    >>> from skensemble.tree import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [1, 3, 14, 16])
    >>> tree.predict([[0], [10]]).tolist()
    [2.0, 15.0]
    """

    __post_init__ = replace_deprecated_criterion  # type: ignore[misc]
    _compute_partial_dependence_recursion = partial_dependence_hook

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Return the value of each row's leaf.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The rows, with the columns that `fit` was given.
        check_input : bool, default=True
            False lets infinite values through. X is checked in all other ways.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The predicted values.
        """
        return squeeze_outputs(self._leaf_values(X, check_input))


@passes_for_stock
@parameters()
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A classification tree that takes the best of a few random splits at each node.

    It is meant as a member of an ensemble.

    Parameters
    ----------
    criterion : {'entropy', 'gain_ratio', 'gini', 'log_loss', 'misclassification'}, default='gini'
        The impurity that splits reduce. "log_loss" is another name for "entropy", and
        "misclassification" is the share of a node outside its largest class.
        "gain_ratio" divides the gain in entropy by the entropy of the split itself.

    splitter : {'best', 'random'}, default='random'
        Whether each candidate feature offers its best threshold, or one drawn at
        random.

    max_depth : int >= 1 or None, default=None
        The most splits between the root and a leaf. None sets no limit.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1
        A split must leave this many rows on each side. A float is a share of the
        training rows, rounded up.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_features : int >= 1 or float in (0.0, 1.0] or {'log2', 'sqrt'} or None, default='sqrt'
        How many features are drawn as candidates at each node: a count, a share, a
        function of the number of features, or None for all. More are drawn if those are
        constant in the node.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    monotonic_cst : array-like or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free. For two classes the prediction is the second class's
        probability. More classes, and several outputs, cannot be constrained.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    class_weight : dict or list or {'balanced'} or None, default=None
        A factor on the sample weights of each class, as `{label: weight}`, or a list
        with one such dict for each output. "balanced" gives every class the same total.

    Attributes
    ----------
    model_ : object
        The fitted model as one value, which this package's tools read. Its fields may
        change between releases.

    schema_ : object
        What each column was at fit, by which later input is read. Its fields may change
        between releases.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    n_outputs_ : int
        The number of columns of y.

    classes_ : ndarray of shape (n_classes,), or a list with one for each output
        The labels, sorted.

    n_classes_ : int or ndarray of shape (n_outputs,)
        The number of classes.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that the splits remove.

    max_features_ : int
        The count that `max_features` came to.

    tree_ : Tree
        The nodes as read-only arrays, in scikit-learn's layout.

    See Also
    --------
    ExtraTreeRegressor : The same method for values.
    ExtraTreesClassifier : Many such trees, averaged.
    DecisionTreeClassifier : A tree that searches for the best thresholds.

    References
    ----------
    .. [1] P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine
       Learning 63, 3-42, 2006.

    Examples
    --------
    >>> from skensemble.tree import ExtraTreeClassifier
    >>> ExtraTreeClassifier().fit([[1], [2], [8], [9]], [0, 0, 1, 1]).predict([[1], [9]]).tolist()
    [0, 1]
    """

    splitter: str = "random"
    max_features: int | float | str | None = "sqrt"


@passes_for_stock
@parameters()
class ExtraTreeRegressor(DecisionTreeRegressor):
    """A regression tree that takes the best of a few random splits at each node.

    It is meant as a member of an ensemble.

    Parameters
    ----------
    criterion : {'absolute_error', 'poisson', 'squared_error'}, default='squared_error'
        The loss that splits reduce. Leaves predict the median under "absolute_error"
        and the mean otherwise. "poisson" needs targets that are not negative.

    splitter : {'best', 'random'}, default='random'
        Whether each candidate feature offers its best threshold, or one drawn at
        random.

    max_depth : int >= 1 or None, default=None
        The most splits between the root and a leaf. None sets no limit.

    min_samples_split : int >= 2 or float in (0.0, 1.0], default=2
        Nodes with fewer rows than this become leaves. A float is a share of the
        training rows, rounded up.

    min_samples_leaf : int >= 1 or float in (0.0, 1.0), default=1
        A split must leave this many rows on each side. A float is a share of the
        training rows, rounded up.

    min_weight_fraction_leaf : float in [0.0, 0.5], default=0.0
        A split must leave this share of the total sample weight on each side.

    max_features : int >= 1 or float in (0.0, 1.0] or {'log2', 'sqrt'} or None, default=1.0
        How many features are drawn as candidates at each node: a count, a share, a
        function of the number of features, or None for all. More are drawn if those are
        constant in the node.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    monotonic_cst : array-like or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free. For two classes the prediction is the second class's
        probability. More classes, and several outputs, cannot be constrained.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    Attributes
    ----------
    model_ : object
        The fitted model as one value, which this package's tools read. Its fields may
        change between releases.

    schema_ : object
        What each column was at fit, by which later input is read. Its fields may change
        between releases.

    n_features_in_ : int
        The number of columns of X.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had names that are all strings.

    is_categorical_ : ndarray of shape (n_features_in_,) or None
        Which columns are categorical, if any is.

    categories_ : list of length n_features_in_, or None
        If any column is categorical, an array of the learnt levels for each such
        column, in the order of their codes, and None for each other column.

    n_outputs_ : int
        The number of columns of y.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that the splits remove.

    max_features_ : int
        The count that `max_features` came to.

    tree_ : Tree
        The nodes as read-only arrays, in scikit-learn's layout.

    See Also
    --------
    ExtraTreeClassifier : The same method for classes.
    ExtraTreesRegressor : Many such trees, averaged.
    DecisionTreeRegressor : A tree that searches for the best thresholds.

    References
    ----------
    .. [1] P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine
       Learning 63, 3-42, 2006.

    Examples
    --------
    >>> from skensemble.tree import ExtraTreeRegressor
    >>> ExtraTreeRegressor().fit([[1], [2], [8], [9]], [1, 3, 10, 20]).predict([[8]]).tolist()
    [10.0]
    """

    splitter: str = "random"
    max_features: int | float | str | None = 1.0


OWN_TREES = DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier, ExtraTreeRegressor


def is_own_tree(estimator: object) -> bool:
    """Whether an ensemble may grow this estimator's trees itself. A subclass may fit otherwise."""
    return type(estimator) in OWN_TREES
