"""Certificates: functions trained to be zero on the training rows, and only there."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sqr_oc._persistence import public
from sqr_oc._torch.linear import Linear

# Each is the loss of an output against the label 0.
_LOSSES: dict[str, Callable[[Tensor], Tensor]] = {
    "squared": torch.square,
    "absolute": torch.abs,
    "cross_entropy": F.softplus,
}


class _Certificates(nn.Module):
    def __init__(self, loss: str) -> None:
        super().__init__()
        if loss not in _LOSSES:
            raise ValueError(f"loss must be one of {list(_LOSSES)}; got {loss!r}.")
        self.loss_name = loss

    def loss(self, features: Tensor) -> Tensor:
        """The mean, over rows and certificates, of the loss against 0.

        Returns
        -------
        Tensor
            A scalar to minimise.
        """
        return _LOSSES[self.loss_name](self(features)).mean()

    def score(self, features: Tensor) -> Tensor:
        """Each row's squared norm of the certificates.

        Under cross-entropy a certificate's value is its probability, not its logit.

        Returns
        -------
        Tensor of shape (n,)
            Higher is less familiar.
        """
        outputs = self(features)
        return (
            (outputs.sigmoid() if self.loss_name == "cross_entropy" else outputs).square().sum(-1)
        )


@public("sqr_oc.nn")
class OrthonormalCertificates(_Certificates):
    """Linear certificates C'x: equations 3 and 4 of Tagasovska and Lopez-Paz (2019).

    Train on `layer.loss(features) + weight * layer.penalty()`, then read `layer.score(features)`.

    Parameters
    ----------
    in_features : int
        The width of the features.
    n_certificates : int
        How many certificates, at most `in_features`. They are the rows of `weight`.
    loss : {"squared", "absolute", "cross_entropy"}, default="squared"
        The loss of each certificate against 0.
    generator, device, dtype : optional
        The source of the initial weights, which are orthonormal, and where and how they are kept.

    Examples
    --------
    >>> import torch
    >>> from sqr_oc.nn import OrthonormalCertificates
    >>> OrthonormalCertificates(in_features=4, n_certificates=2).score(torch.ones(8, 4)).shape
    torch.Size([8])
    """

    def __init__(
        self,
        in_features: int,
        n_certificates: int,
        loss: str = "squared",
        *,
        generator: torch.Generator | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(loss)
        if not 1 <= n_certificates <= in_features:
            raise ValueError(
                f"n_certificates must be from 1 to in_features={in_features}, or they cannot be "
                f"orthonormal; got {n_certificates}."
            )
        draws = torch.empty(in_features, n_certificates, device=device, dtype=torch.float32)
        basis = torch.linalg.qr(draws.normal_(generator=generator)).Q.T.contiguous()
        self.weight = nn.Parameter(basis.to(dtype or torch.get_default_dtype()))

    def forward(self, features: Tensor) -> Tensor:
        """The certificates of `features` `(n, in_features)`.

        Returns
        -------
        Tensor of shape (n, n_certificates)
            Near zero on rows like the training rows.
        """
        return F.linear(features, self.weight)

    def penalty(self) -> Tensor:
        """The squared Frobenius norm of C'C - I, over the number of certificates.

        Returns
        -------
        Tensor
            A scalar to minimise.
        """
        gram = self.weight @ self.weight.T
        identity = torch.eye(len(gram), device=gram.device, dtype=gram.dtype)
        return (gram - identity).square().sum() / len(gram)


@public("sqr_oc.nn")
class NonlinearCertificates(_Certificates):
    """Certificates with one hidden layer, for training rows that lie on a curved set.

    Train on `layer.loss(x) + a * layer.gradient_penalty(x) + b * layer.diversity_penalty(x)`.
    The two penalties do the work of the "normal" and the "ortho" in orthonormal.

    Parameters
    ----------
    in_features, n_certificates : int
        The width of the features, and how many certificates.
    hidden_features : int, default=128
        The width of the hidden layer.
    loss : {"squared", "absolute", "cross_entropy"}, default="squared"
        The loss of each certificate against 0.
    generator, device, dtype : optional
        The source of the initial weights, and where and how they are kept.

    Examples
    --------
    >>> import torch
    >>> from sqr_oc.nn import NonlinearCertificates
    >>> NonlinearCertificates(in_features=4, n_certificates=2).score(torch.ones(8, 4)).shape
    torch.Size([8])
    """

    def __init__(
        self,
        in_features: int,
        n_certificates: int,
        hidden_features: int = 128,
        loss: str = "squared",
        *,
        generator: torch.Generator | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(loss)
        self.hidden = Linear(
            in_features, hidden_features, gain=2.0, generator=generator, device=device, dtype=dtype
        )
        self.output = Linear(
            hidden_features, n_certificates, generator=generator, device=device, dtype=dtype
        )

    def forward(self, features: Tensor) -> Tensor:
        """The certificates of `features` `(n, in_features)`.

        Returns
        -------
        Tensor of shape (n, n_certificates)
            Near zero on rows like the training rows.
        """
        return self.output(F.softplus(self.hidden(features)))

    def gradient_penalty(self, features: Tensor) -> Tensor:
        """The mean of (|gradient| - 1)^2, which keeps certificates from going flat.

        Row i checks certificate i modulo their number, so shuffle the rows between calls.

        Returns
        -------
        Tensor
            A scalar to minimise.
        """
        outputs = self.output.weight.T
        checked = outputs[torch.arange(len(features), device=features.device) % len(outputs)]
        gradients = (self.hidden(features).sigmoid() * checked) @ self.hidden.weight.T
        return (torch.linalg.vector_norm(gradients, dim=1) - 1).square().mean()

    def diversity_penalty(self, features: Tensor) -> Tensor:
        """The mean squared correlation, about zero, of each pair of certificates over the rows.

        Returns
        -------
        Tensor
            A scalar to minimise.
        """
        unit = F.normalize(self(features), dim=0)
        k = unit.shape[1]
        return (unit.T @ unit).triu(diagonal=1).square().sum() / max(k * (k - 1) / 2, 1)
