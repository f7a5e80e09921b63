"""Train a scikit-learn classifier on all applicants, refused ones included."""
