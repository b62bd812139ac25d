"""Orthonormal Certificates (Tagasovska and Lopez-Paz, 2019, section 3).

Certificates are k diverse functions that are zero on the training rows. With features phi(x) of
shape (h,), and C of shape (h, k):

    minimise   mean_i loss(C' phi(x_i), 0) + penalty * |C' C - I|                    (equation 4)
    score(x) = |C' phi(x)|^2                                                         (equation 3)

A large score marks an out-of-distribution row. Under the squared loss, C is the k eigenvectors of
least variance, so it has a closed form. The default keeps every eigenvector, and weights it by
1 / variance. With m and S the features' mean and covariance:

    score(x) = (phi(x) - m)' (S + ridge I)^-1 (phi(x) - m)

That is also the posterior variance of a Bayesian last layer, which `_uncertainty` adds to a row's
spread. A p-value is a score's rank among the leave-one-out scores of the training rows.

phi is in `features`, `random_features` and `activations`. The closed forms are in `solutions`, and
the paper's training in `layers` and `gradient`. `fitting` serves the detector and every estimator,
whose own certificates are in `of_table`. `p_values` and `attribution` read the scores.

Only `layers`, `gradient` and `activations` import torch.
"""
