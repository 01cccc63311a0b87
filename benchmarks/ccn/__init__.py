"""The experiments of the cortical column networks' paper, and ablations of the `fast` recipe."""
