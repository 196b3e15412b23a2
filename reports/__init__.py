"""Statistics, figures, the HTML report and TensorBoard. It reads result files alone."""
