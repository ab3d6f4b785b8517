"""The op written as its equations, against which every fused backend is tested."""
