# SPDX-License-Identifier: BSD-3-Clause
"""Python's side of xhd. `import xhd.torch` gives PyTorch the back end "xhd"."""
