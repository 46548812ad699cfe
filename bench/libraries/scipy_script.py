from scipy import optimize, stats

print(round(optimize.brentq(lambda x: stats.norm.cdf(x) - 0.975, 0, 5), 2))
