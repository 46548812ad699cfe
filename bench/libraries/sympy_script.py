import sympy

x = sympy.Symbol("x")
print(sympy.expand((x + 1) ** 2))
