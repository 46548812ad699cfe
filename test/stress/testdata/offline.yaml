policyCeiling:
  network: {enabled: false}
