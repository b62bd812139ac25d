"""A fitted regressor as an ONNX graph, from raw columns to calibrated quantiles."""
