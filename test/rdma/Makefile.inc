# SPDX-License-Identifier: BSD-3-Clause
# The guest with Soft-RoCE, and the programs that run in it.

EXTRA_DIST += test/with-rdma test/rdma/add-devices test/rdma/init test/rdma/make-image
