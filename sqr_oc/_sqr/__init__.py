"""Simultaneous Quantile Regression (Tagasovska and Lopez-Paz, 2019, section 2).

One network q(x, t) learns every conditional quantile of y, by the pinball loss at random levels:

    pinball(y, q, t) = max(t (y - q), (t - 1) (y - q))
    minimise   E over (x, y) and t ~ U(0, 1) of   pinball(y, q(x, t), t)             (equation 1)
    aleatoric uncertainty(x) = q(x, 1 - a / 2) - q(x, a / 2)                         (equation 2)

The paper feeds t to the network, and its quantiles can cross. That is `LevelInputHead`. The default
head gives a median and positive slopes between fixed probits, the knots, so they cannot:

    features (n, d) -> gates -> trunk (members, n, width) -> head (members, n, knots)
    q(x, t) = the knots' values, interpolated linearly at ndtri(t)

The loss is in `loss`, and the heads in `heads`. The network is in `ensemble` and `objectives`, with
`monotone` for constraints and `ridge` for the skip connection. Training starts at `learner`, and
runs in `loop`. The `numpy_` modules hold the trained networks, which predict without torch.
"""
