"""The terms that a row's target has beside the model's f(x) and its noise, as in a mixed model.

    y = f(x) + group effect + drift in time + what f cannot know here + noise

Each term gives a row a mean and a variance, both continuous in its numbers. A term that the data
do not support gets a variance near zero.
"""
