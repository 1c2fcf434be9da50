"""What each figure shows, as plain values. `plots` draws them with Matplotlib, and the report as SVG."""
