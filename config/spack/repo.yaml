repo:
  namespace: xhd
