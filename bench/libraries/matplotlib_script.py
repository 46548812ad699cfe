import io

import matplotlib.pyplot as plt

figure, axes = plt.subplots(figsize=(3, 2))
axes.plot([1, 4, 9])
image = io.BytesIO()
figure.savefig(image, format="png")
print(image.getvalue()[1:4].decode())
