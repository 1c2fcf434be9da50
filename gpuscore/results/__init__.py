"""Result objects, their summaries and their folders."""
