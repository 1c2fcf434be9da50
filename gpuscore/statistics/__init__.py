"""The families of statistic."""
