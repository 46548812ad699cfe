import numpy as np

print(round(np.linalg.solve(np.array([[3, 1], [1, 2]]), np.array([9, 8])).sum()))
