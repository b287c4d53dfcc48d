# SPDX-License-Identifier: BSD-3-Clause
# The programs behind test/test_job*.py and test/test_tools.py.
