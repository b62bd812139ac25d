"""The fit behind the regressors and the classifier. `fit.py` lists its stages."""
