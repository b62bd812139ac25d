"""The quick start: `python -m sqr_oc`."""

from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from sqr_oc import SQRRegressor, TransformedQuantileRegressor
from sqr_oc.metrics import coverage, mean_width


def _main() -> None:
    data = load_diabetes(scaled=False)
    X, X_test, y, y_test = train_test_split(data.data, data.target, random_state=0)
    print(f"Fitting diabetes progression on {len(y)} patients, through a log target...")
    model = TransformedQuantileRegressor(SQRRegressor(random_state=0)).fit(X, y)

    medians, p_values = model.predict(X_test), model.p_values(X_test)
    intervals = model.predict_interval(X_test, confidence_level=0.9)
    print("\n  true  median  90% interval  p-value")
    for i, (low, high) in enumerate(intervals[:5]):
        print(f"{y_test[i]:6.0f}{medians[i]:8.0f}{low:7.0f} to{high:4.0f}{p_values[i]:9.2f}")
    print(
        f"\nOn {len(y_test)} held-out rows: coverage {coverage(y_test, intervals):.1%}, "
        f"mean width {mean_width(intervals):.0f}."
    )

    corrupted = X_test[[p_values.argmax()]]
    corrupted[0, data.feature_names.index("bmi")] *= 10
    p_value = model.p_values(corrupted)[0]
    verdict = "flagged as unfamiliar" if p_value <= 0.05 else "not flagged"
    column = data.feature_names[model.explain_unfamiliar(corrupted).argmax()]
    print(
        f"A row with its bmi times ten: p-value {p_value:.2g}, {verdict}. Attributed to: {column}."
    )


if __name__ == "__main__":
    _main()
