"""Random forests (Breiman, 2001) and extremely randomized trees (Geurts et al., 2006)."""

from skensemble._compat import passes_for_stock
from skensemble._estimator.parameters import parameters
from skensemble.ensemble._bagged.forest_base import ForestClassifier, ForestRegressor
from skensemble.tree._classes import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)


@passes_for_stock
@parameters()
class RandomForestClassifier(ForestClassifier):
    """Classification trees on bootstrap draws of the rows, with features drawn at each node.

    Parameters
    ----------
    n_estimators : int >= 1, default=100
        The number of trees.

    criterion : {'entropy', 'gain_ratio', 'gini', 'log_loss', 'misclassification'}, default='gini'
        The impurity that splits reduce. "log_loss" is another name for "entropy", and
        "misclassification" is the share of a node outside its largest class.
        "gain_ratio" divides the gain in entropy by the entropy of the split itself.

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

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    bootstrap : bool, default=True
        Whether each tree gets its own draw of the rows, with replacement and with the
        sample weights as chances. Otherwise each tree gets all rows, with their
        weights.

    oob_score : bool or str or callable, default=False
        Whether to score each training row with the members that did not draw it. A
        scorer, its name such as "roc_auc", or a function `metric(y_true, y_pred)`
        replaces accuracy or R².

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    max_samples : int >= 1 or float > 0.0 or None, default=None
        How many rows are drawn for each member. A float is a share of the sum of the
        sample weights, or of the number of rows with positive weight if that is larger.
        None draws as many as there are rows. If `fit` is given `groups`, this counts
        groups instead.

    monotonic_cst : array-like or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free. For two classes the prediction is the second class's
        probability. More classes, and several outputs, cannot be constrained.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    max_bins : int >= 2 or None, default=None
        None tries every threshold. Otherwise a numeric feature with more distinct
        values is first cut into this many bins of about equal weight, and thresholds
        lie between bins. That is faster on large data.

    class_weight : dict or list or {'balanced', 'balanced_subsample'} or None, default=None
        A factor on the sample weights of each class, as `{label: weight}`, or a list
        with one such dict for each output. "balanced" gives every class the same total.
        "balanced_subsample" draws the rows without regard to their class, and then
        balances the classes within each tree's draw.

    voting : {'hard', 'soft'}, default='soft'
        How members are combined: "soft" averages their probabilities, and "hard" gives
        each one vote.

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
        The labels, sorted. The trees know them by their positions.

    n_classes_ : int or list of int
        The number of classes.

    estimator_ : DecisionTreeClassifier
        An unfitted tree with the forest's parameters.

    estimators_ : list of DecisionTreeClassifier
        The trees.

    estimators_samples_ : list of ndarray
        The rows that each tree drew.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that a tree's splits remove, averaged over
        trees.

    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions: by default accuracy
        for classes and R² for values. It is NaN if weights keep enough rows in every
        bag to bias it.

    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        With `oob_score`, the out-of-bag probabilities; NaN for rows that are in every
        bag.

    See Also
    --------
    RandomForestRegressor : The same method for values.
    ExtraTreesClassifier : A forest whose thresholds are drawn at random.
    HistGradientBoostingClassifier : Trees that each correct the ones before.

    References
    ----------
    .. [1] L. Breiman, "Random Forests", Machine Learning 45, 5-32, 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RandomForestClassifier(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.9
    True
    """

    _tree_class = DecisionTreeClassifier


@passes_for_stock
@parameters()
class RandomForestRegressor(ForestRegressor):
    """Regression trees on bootstrap draws of the rows, with features drawn at each node.

    Parameters
    ----------
    n_estimators : int >= 1, default=100
        The number of trees.

    criterion : {'absolute_error', 'poisson', 'squared_error'}, default='squared_error'
        The loss that splits reduce. Leaves predict the median under "absolute_error"
        and the mean otherwise. "poisson" needs targets that are not negative.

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

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    bootstrap : bool, default=True
        Whether each tree gets its own draw of the rows, with replacement and with the
        sample weights as chances. Otherwise each tree gets all rows, with their
        weights.

    oob_score : bool or str or callable, default=False
        Whether to score each training row with the members that did not draw it. A
        scorer, its name such as "roc_auc", or a function `metric(y_true, y_pred)`
        replaces accuracy or R².

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    max_samples : int >= 1 or float > 0.0 or None, default=None
        How many rows are drawn for each member. A float is a share of the sum of the
        sample weights, or of the number of rows with positive weight if that is larger.
        None draws as many as there are rows. If `fit` is given `groups`, this counts
        groups instead.

    monotonic_cst : array-like or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free. For two classes the prediction is the second class's
        probability. More classes, and several outputs, cannot be constrained.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    max_bins : int >= 2 or None, default=None
        None tries every threshold. Otherwise a numeric feature with more distinct
        values is first cut into this many bins of about equal weight, and thresholds
        lie between bins. That is faster on large data.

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

    estimator_ : DecisionTreeRegressor
        An unfitted tree with the forest's parameters.

    estimators_ : list of DecisionTreeRegressor
        The trees.

    estimators_samples_ : list of ndarray
        The rows that each tree drew.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that a tree's splits remove, averaged over
        trees.

    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions: by default accuracy
        for classes and R² for values. It is NaN if weights keep enough rows in every
        bag to bias it.

    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With `oob_score`, the out-of-bag predictions; NaN for rows that are in every
        bag.

    See Also
    --------
    RandomForestClassifier : The same method for classes.
    ExtraTreesRegressor : A forest whose thresholds are drawn at random.
    HistGradientBoostingRegressor : Trees that each correct the ones before.

    References
    ----------
    .. [1] L. Breiman, "Random Forests", Machine Learning 45, 5-32, 2001.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skensemble.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> RandomForestRegressor(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.35
    True
    """

    _tree_class = DecisionTreeRegressor


@passes_for_stock
@parameters()
class ExtraTreesClassifier(ForestClassifier):
    """Classification trees that each take the best of a few random splits at every node.

    By default each tree sees all rows.

    Parameters
    ----------
    n_estimators : int >= 1, default=100
        The number of trees.

    criterion : {'entropy', 'gain_ratio', 'gini', 'log_loss', 'misclassification'}, default='gini'
        The impurity that splits reduce. "log_loss" is another name for "entropy", and
        "misclassification" is the share of a node outside its largest class.
        "gain_ratio" divides the gain in entropy by the entropy of the split itself.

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

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    bootstrap : bool, default=False
        Whether each tree gets its own draw of the rows, with replacement and with the
        sample weights as chances. Otherwise each tree gets all rows, with their
        weights.

    oob_score : bool or str or callable, default=False
        Whether to score each training row with the members that did not draw it. A
        scorer, its name such as "roc_auc", or a function `metric(y_true, y_pred)`
        replaces accuracy or R².

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    max_samples : int >= 1 or float > 0.0 or None, default=None
        How many rows are drawn for each member. A float is a share of the sum of the
        sample weights, or of the number of rows with positive weight if that is larger.
        None draws as many as there are rows. If `fit` is given `groups`, this counts
        groups instead.

    monotonic_cst : array-like or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free. For two classes the prediction is the second class's
        probability. More classes, and several outputs, cannot be constrained.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    max_bins : int >= 2 or None, default=None
        None tries every threshold. Otherwise a numeric feature with more distinct
        values is first cut into this many bins of about equal weight, and thresholds
        lie between bins. That is faster on large data.

    class_weight : dict or list or {'balanced', 'balanced_subsample'} or None, default=None
        A factor on the sample weights of each class, as `{label: weight}`, or a list
        with one such dict for each output. "balanced" gives every class the same total.
        "balanced_subsample" draws the rows without regard to their class, and then
        balances the classes within each tree's draw.

    voting : {'hard', 'soft'}, default='soft'
        How members are combined: "soft" averages their probabilities, and "hard" gives
        each one vote.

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
        The labels, sorted. The trees know them by their positions.

    n_classes_ : int or list of int
        The number of classes.

    estimator_ : DecisionTreeClassifier
        An unfitted tree with the forest's parameters.

    estimators_ : list of DecisionTreeClassifier
        The trees.

    estimators_samples_ : list of ndarray
        The rows that each tree drew.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that a tree's splits remove, averaged over
        trees.

    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions: by default accuracy
        for classes and R² for values. It is NaN if weights keep enough rows in every
        bag to bias it.

    oob_decision_function_ : ndarray of shape (n_samples, n_classes[, n_outputs])
        With `oob_score`, the out-of-bag probabilities; NaN for rows that are in every
        bag.

    See Also
    --------
    ExtraTreesRegressor : The same method for values.
    RandomForestClassifier : A forest that searches for the best thresholds.
    ExtraTreeClassifier : One tree of this forest.

    References
    ----------
    .. [1] P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine
       Learning 63, 3-42, 2006.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skensemble.ensemble import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict(X[[0, -1]]).tolist()
    [0, 2]
    """

    _tree_class = ExtraTreeClassifier

    bootstrap: bool = False


@passes_for_stock
@parameters()
class ExtraTreesRegressor(ForestRegressor):
    """Regression trees that each take the best of a few random splits at every node.

    By default each tree sees all rows.

    Parameters
    ----------
    n_estimators : int >= 1, default=100
        The number of trees.

    criterion : {'absolute_error', 'poisson', 'squared_error'}, default='squared_error'
        The loss that splits reduce. Leaves predict the median under "absolute_error"
        and the mean otherwise. "poisson" needs targets that are not negative.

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

    max_leaf_nodes : int >= 2 or None, default=None
        Grow the tree best split first, and stop at this many leaves. None sets no
        limit.

    min_impurity_decrease : float >= 0.0, default=0.0
        A split must lower the impurity by this much, after scaling by the node's share
        of the total weight.

    bootstrap : bool, default=False
        Whether each tree gets its own draw of the rows, with replacement and with the
        sample weights as chances. Otherwise each tree gets all rows, with their
        weights.

    oob_score : bool or str or callable, default=False
        Whether to score each training row with the members that did not draw it. A
        scorer, its name such as "roc_auc", or a function `metric(y_true, y_pred)`
        replaces accuracy or R².

    n_jobs : int or None, default=None
        The number of joblib workers; -1 means one for each core. None means one, or
        what `joblib.parallel_config` says. Results do not depend on it.

    random_state : int, RandomState instance or None, default=None
        The source of all random draws. An integer gives the same model at every fit.

    verbose : int, default=0
        Above zero, `fit` shows its progress and the time left: as a bar if tqdm is
        installed, and as plain lines otherwise.

    warm_start : bool, default=False
        Whether another call of `fit` keeps the fitted members and adds to them.

    ccp_alpha : float >= 0.0, default=0.0
        The price of a leaf in cost-complexity pruning: branches that lower the impurity
        by less than this for each leaf they add are cut. Zero prunes nothing.

    max_samples : int >= 1 or float > 0.0 or None, default=None
        How many rows are drawn for each member. A float is a share of the sum of the
        sample weights, or of the number of rows with positive weight if that is larger.
        None draws as many as there are rows. If `fit` is given `groups`, this counts
        groups instead.

    monotonic_cst : array-like or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only
        fall, and 0 if it is free. For two classes the prediction is the second class's
        probability. More classes, and several outputs, cannot be constrained.

    categorical_features : array-like or {'from_dtype'} or None, default='from_dtype'
        The columns that are split by subsets of their levels, as positions, names or a
        boolean mask. "from_dtype" takes the categorical and text columns of a data
        frame, and None takes no column.

    max_bins : int >= 2 or None, default=None
        None tries every threshold. Otherwise a numeric feature with more distinct
        values is first cut into this many bins of about equal weight, and thresholds
        lie between bins. That is faster on large data.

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

    estimator_ : DecisionTreeRegressor
        An unfitted tree with the forest's parameters.

    estimators_ : list of DecisionTreeRegressor
        The trees.

    estimators_samples_ : list of ndarray
        The rows that each tree drew.

    feature_importances_ : ndarray of shape (n_features_in_,)
        Each feature's share of the impurity that a tree's splits remove, averaged over
        trees.

    oob_score_ : float
        With `oob_score`, the score of the out-of-bag predictions: by default accuracy
        for classes and R² for values. It is NaN if weights keep enough rows in every
        bag to bias it.

    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        With `oob_score`, the out-of-bag predictions; NaN for rows that are in every
        bag.

    See Also
    --------
    ExtraTreesClassifier : The same method for classes.
    RandomForestRegressor : A forest that searches for the best thresholds.
    ExtraTreeRegressor : One tree of this forest.

    References
    ----------
    .. [1] P. Geurts, D. Ernst and L. Wehenkel, "Extremely randomized trees", Machine
       Learning 63, 3-42, 2006.

    Examples
    --------
    >>> from skensemble.ensemble import ExtraTreesRegressor
    >>> ExtraTreesRegressor().fit([[1], [2], [8], [9]], [1, 3, 10, 20]).predict([[8]]).tolist()
    [10.0]
    """

    _tree_class = ExtraTreeRegressor

    bootstrap: bool = False
