"""Logs a recording's figures to MLflow, Weights & Biases and TensorBoard."""
