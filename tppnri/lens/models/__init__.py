"""Models that the lens works through."""
