import pandas as pd

sales = pd.DataFrame({"shop": ["a", "b", "a", "b"], "sold": [1, 2, 3, 4]})
print(sales.groupby("shop")["sold"].sum().max())
