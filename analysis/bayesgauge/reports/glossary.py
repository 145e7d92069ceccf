"""The terms that the pages use, in plain words."""


def of_verdicts(tolerance: float) -> dict[str, str]:
    return {
        "Error": "How far an average over the draws is from the true one, in true standard "
        "deviations (sds) of what was averaged. That may be a parameter (its mean), its squared "
        "distance from its true mean (its spread), or whether it is in a tail.",
        "Pass, fail, inconclusive": f"Draws pass when every error is shown to be within "
        f"{tolerance:g}, the tolerance, and fail when one is shown to be outside it. An error that "
        "is too noisy for either is unsettled, and may be the largest. A verdict is about the "
        "inference, not about whether the model suits the data.",
        "Bias": "An error that is shown not to be zero, however small.",
        "Combinations, or whitened coordinates": "Sums of the parameters that are uncorrelated in "
        "the true posterior, each with an sd of 1. Their means, squares and products show whether "
        "the draws have the right correlations. Each is named for the parameters that weigh most "
        "in it, with their signs.",
        "g, log density": "g is the prior times the likelihood, and the log density is its log. "
        "The evidence is the integral of g.",
        "R-hat": "How far the chains disagree with each other. It should be under 1.01.",
        "ESS, MCSE": "The effective sample size is how many independent draws the chains are "
        "worth, and the Monte Carlo standard error is the noise that leaves in an estimate.",
        "Divergence": "A step of NUTS that lost its accuracy, which warns of a region it misses.",
    }


OF_EVIDENCE = {
    "Log evidence": "The log of the likelihood averaged over the prior. A gap of 1.1 is a Bayes "
    "factor of 3, and 4.6 is one of 100. Its error is a bound on ours in computing it.",
    "Probability": "That of each model given the data, if all were equally likely beforehand.",
    "Laplace log evidence": "The estimate from a Gaussian fitted at the peak.",
    "loo": "The sum of the log probabilities of each observation, predicted from all the others. "
    "Higher is better, and the width of the prior matters less to it.",
    "Pareto k": "Over 0.7, an estimated loo is unreliable.",
}
