# What the paper reports, in our words. README.md says how a claim is written and judged.
source: >-
  "Confirmatory Factor Analysis with Adaptive Quadrature Estimator Using Four Link Functions"
  (Applied Psychological Measurement, 2026, doi:10.1177/01466216261450968)
replications: 100

design:
  factors: [2, 3]
  correlation: [0.4, 0.7]
  categories: [3, 5]
  distribution: [normal, negative, positive]
  n: [200, 500, 1000]
  items: [10-8, 7-6-5]
  loadings: 0.6-0.65-0.7-0.75
  true_link: probit
  trait_skewness: 0
  missing_rate: 0
  fitted_model: generating
  estimator: aq
  link: [probit, logit, loglog, cloglog]
  quadrature: [5, 8]

themes:
  Convergence:
    says: Fits often fail, and how often depends on the link, the order and the data.
    note: >-
      These claims all describe when LISREL failed to converge, so they stand or fall together. The
      paper itself says that the failures at eight points should be read in the light of that
      program's optimiser.
  Loadings:
    says: Probit recovers the loadings of normal answers well; logit does not, and skew brings large errors.
    note: The paper warns that the links' different scales may be confounded with their errors.
  Best fit:
    says: Probit nearly always fits best, but cloglog can win under negative skew.
  Points:
    says: Five points are enough, and eight can do harm.
  PISA:
    says: On real, skewed answers, logit or loglog fits better than probit.

claims:
  - says: With normal answers, probit recovers the loadings best.
    theme: Loadings
    checks:
      - {what: Every other link has a higher RMSE, measure: rmse, where: {distribution: normal},
         by: link, higher: &rivals [logit, loglog, cloglog], lower: probit}
      - {what: "Probit's lowest RMSE with normal answers", headline: true, measure: rmse, where: {distribution: normal, link: probit},
         paper: "0.02", pick: lowest}

  - says: In small normal samples, five categories give a smaller error than three.
    theme: Loadings
    checks:
      - {what: "Probit's RMSE is higher with three categories at N 200", measure: rmse,
         where: {distribution: normal, n: 200, link: probit}, by: categories, higher: 3, lower: 5}
      - {what: The same over all four links, measure: rmse,
         where: {distribution: normal, n: 200}, by: categories, higher: 3, lower: 5, aside: true}
      - {what: RMSE with three categories, measure: rmse,
         where: {distribution: normal, n: 200, categories: 3}, paper: "0.07"}
      - {what: RMSE with five categories, measure: rmse,
         where: {distribution: normal, n: 200, categories: 5}, paper: "0.05"}

  - says: Logit's error stays large, even with normal answers.
    theme: Loadings
    checks:
      - {what: "Logit's RMSE with normal answers", headline: true,
         measure: rmse, where: &normal_logit {distribution: normal, link: logit},
         paper: "0.17"}
      - {what: "The same, standardized with an error variance of 1", measure: rmse_unit,
         where: *normal_logit, paper: "0.17", aside: true}

  - says: Probit is the best-fitting link in most conditions.
    theme: Best fit
    checks:
      - {what: Probit wins more often than each other link, measure: best, headline: true,
         by: link, higher: probit, lower: *rivals}
      - {what: "Its share: 2 factors, r 0.7, 5 categories, positive skew, N 1000, Q 5", measure: best,
         where: &sure_win {factors: 2, correlation: 0.7, categories: 5, distribution: positive,
                           n: 1000, link: probit, quadrature: 5},
         paper: "1.00"}
      - {what: "The same, with the fits at Q 8 competing too", measure: best_pooled,
         where: *sure_win, paper: "1.00", aside: true}
    note: >-
      The paper's figure is the pooled one, in which the fits at both orders compete. To win there,
      probit at Q 5 must also beat probit at Q 8 on the same data, which tells of the quadrature's
      error and not of the link. So the share among links at one order has the say, and claim 13
      judges the orders.

  - says: A third factor ruins probit's convergence on small, negatively skewed samples.
    theme: Convergence
    checks:
      - {what: "2 factors, 3 categories, N 200, Q 5", measure: converged, paper: "0.96",
         where: {factors: 2, categories: 3, distribution: negative, n: 200, link: probit, quadrature: 5}}
      - {what: "Probit's convergence: 3 factors, 3 categories, negative skew, N 200, Q 5", headline: true,
         measure: converged, paper: "0.28",
         where: {factors: 3, categories: 3, distribution: negative, n: 200, link: probit, quadrature: 5}}

  - says: With two factors, eight points make logit fail far more often than five.
    theme: Convergence
    checks:
      - {what: "Convergence at Q 5: r 0.4, 3 categories, negative skew", measure: converged, paper: "0.95",
         where: {factors: 2, correlation: 0.4, categories: 3, distribution: negative, link: logit, quadrature: 5}}
      - {what: The same at Q 8, measure: converged, paper: "0.17",
         where: {factors: 2, correlation: 0.4, categories: 3, distribution: negative, link: logit, quadrature: 8}}

  - says: Logit converges least often of the four links.
    theme: Convergence
    checks:
      - {what: Every other link converges more often, measure: converged,
         by: link, higher: [probit, loglog, cloglog], lower: logit}
      - {what: "Logit: 3 factors, r 0.4, 3 categories, normal, N 200, Q 5", measure: converged, paper: "0.71",
         where: {factors: 3, correlation: 0.4, categories: 3, distribution: normal, n: 200, link: logit, quadrature: 5}}
      - {what: The same with 5 categories, measure: converged, paper: "0.98",
         where: {factors: 3, correlation: 0.4, categories: 5, distribution: normal, n: 200, link: logit, quadrature: 5}}

  - says: A high correlation, a third factor and negative skew each lower convergence.
    theme: Convergence
    checks:
      - {what: It is lower at r 0.7 than at 0.4, measure: converged, by: correlation, higher: 0.4, lower: 0.7}
      - {what: It is lower with 3 factors than with 2, measure: converged, by: factors, higher: 2, lower: 3}
      - {what: It is lower under negative skew than with normal answers, measure: converged,
         by: distribution, higher: normal, lower: negative}

  - says: Under skew, unused categories make five categories converge less often than three.
    theme: Convergence
    checks:
      - {what: Three categories converge more often, measure: converged,
         where: {distribution: &skewed [negative, positive]}, by: categories, higher: 3, lower: 5}

  - says: Under skew the loadings can be very far off.
    theme: Loadings
    checks:
      - {what: The highest RMSE under skew, measure: rmse, where: {distribution: *skewed},
         paper: "0.40", to: "0.70", pick: highest}
      - {what: "Probit: 3 factors, r 0.4, 5 categories, negative skew, N 200, Q 5", measure: rmse, paper: "0.64",
         where: {factors: 3, correlation: 0.4, categories: 5, distribution: negative, n: 200, link: probit, quadrature: 5}}
      - {what: The same at Q 8, measure: rmse, paper: "0.24",
         where: {factors: 3, correlation: 0.4, categories: 5, distribution: negative, n: 200, link: probit, quadrature: 8}}

  - says: With three factors, loglog recovers the loadings best under negative skew, and cloglog under positive skew.
    theme: Loadings
    checks:
      - {what: "Under negative skew, every other link has a higher RMSE than loglog", measure: rmse,
         where: &negative {factors: 3, distribution: negative}, by: link, higher: [probit, logit, cloglog], lower: loglog}
      - {what: "Under positive skew, every other link has a higher RMSE than cloglog", measure: rmse,
         where: &positive {factors: 3, distribution: positive}, by: link, higher: [probit, logit, loglog], lower: cloglog}
      - {what: "Of those two alone, loglog is the better under negative skew", measure: rmse,
         where: *negative, by: link, higher: cloglog, lower: loglog, aside: true}
      - {what: "The same, standardized with an error variance of 1", measure: rmse_unit,
         where: *negative, by: link, higher: cloglog, lower: loglog, aside: true}
      - {what: "Of those two alone, cloglog is the better under positive skew", measure: rmse,
         where: *positive, by: link, higher: loglog, lower: cloglog, aside: true}
      - {what: "The same, standardized with an error variance of 1", measure: rmse_unit,
         where: *positive, by: link, higher: loglog, lower: cloglog, aside: true}

  - says: Given enough negatively skewed data, cloglog fits best more often than probit.
    theme: Best fit
    checks:
      - {what: "Cloglog's share: 3 factors, r 0.4, 5 categories, N 500, Q 5", measure: best, paper: "0.29",
         where: {factors: 3, correlation: 0.4, categories: 5, distribution: negative, n: 500, link: cloglog, quadrature: 5}}
      - {what: "The same, with the fits at Q 8 competing too", measure: best_pooled, paper: "0.29", aside: true,
         where: {factors: 3, correlation: 0.4, categories: 5, distribution: negative, n: 500, link: cloglog, quadrature: 5}}
      - {what: "Probit's share there", measure: best, paper: "0.16",
         where: {factors: 3, correlation: 0.4, categories: 5, distribution: negative, n: 500, link: probit, quadrature: 5}}
      - {what: "The same, with the fits at Q 8 competing too", measure: best_pooled, paper: "0.16", aside: true,
         where: {factors: 3, correlation: 0.4, categories: 5, distribution: negative, n: 500, link: probit, quadrature: 5}}

  - says: Eight points gain nothing over five.
    theme: Points
    checks:
      - {what: Eight points lower −2lnL, measure: aic, by: quadrature, higher: 5, lower: 8, denied: true,
         headline: true}
      - {what: Eight points lower the RMSE, measure: rmse, by: quadrature, higher: 5, lower: 8, denied: true}

  - says: On PISA, probit is never the best-fitting link.
    theme: PISA
    data: pisa
    checks:
      - {what: Some link has a lower AIC than probit, measure: aic, by: link, higher: probit, lower: *rivals,
         pairs: any, headline: true}

  - says: On PISA, three-factor models often fail with 200 students.
    theme: Convergence
    data: pisa
    checks:
      - {what: They converge less often than with 1000, measure: converged, where: {factors: 3},
         by: n, higher: 1000, lower: 200}

  - says: PISA's sum scores are skewed to the right, more so with three categories, and least for ST216.
    theme: PISA
    data: pisa
    checks:
      - {what: Skewness is higher with three categories, measure: skewness, by: categories, higher: 3, lower: 5}
      - {what: It is higher for ST214 and ST217 than for ST216, measure: skewness,
         by: scale, higher: [ST214, ST217], lower: ST216}
      - {what: "ST214, five categories", measure: skewness, where: {scale: ST214, categories: 5}, paper: "1.0", to: "1.4"}
      - {what: "ST214, three categories", measure: skewness, where: {scale: ST214, categories: 3}, paper: "1.8", to: "2.6"}
      - {what: "ST216, five categories", measure: skewness, where: {scale: ST216, categories: 5}, paper: "0.1", to: "0.4"}
      - {what: "ST216, three categories", measure: skewness, where: {scale: ST216, categories: 3}, paper: "0.7", to: "0.9"}
      - {what: "ST217, five categories", measure: skewness, where: {scale: ST217, categories: 5}, paper: "1.1", to: "1.4"}
      - {what: "ST217, three categories", measure: skewness, where: {scale: ST217, categories: 3}, paper: "1.8", to: "2.4"}

  - says: Probit converges most often in most conditions.
    theme: Convergence
    checks:
      - {what: It converges more often than each other link, measure: converged,
         by: link, higher: probit, lower: *rivals}

  - says: With three factors, eight points help a fit to converge.
    theme: Convergence
    checks:
      - {what: Convergence is higher at Q 8, measure: converged, where: {factors: 3},
         by: quadrature, higher: 8, lower: 5}
      - {what: Cloglog at Q 5, measure: converged, where: {factors: 3, link: cloglog, quadrature: 5}, paper: "0.26"}
      - {what: Cloglog at Q 8, measure: converged, where: {factors: 3, link: cloglog, quadrature: 8}, paper: "0.50"}

  - says: With two factors, eight points make the loadings less accurate.
    theme: Points
    checks:
      - {what: RMSE is higher at Q 8, measure: rmse, where: {factors: 2}, by: quadrature, higher: 8, lower: 5}
      - {what: "Logit: r 0.4, 3 categories, negative skew, N 200, Q 5", measure: rmse, paper: "0.21",
         where: {factors: 2, correlation: 0.4, categories: 3, distribution: negative, n: 200, link: logit, quadrature: 5}}
      - {what: The same at Q 8, measure: rmse, paper: "0.34",
         where: {factors: 2, correlation: 0.4, categories: 3, distribution: negative, n: 200, link: logit, quadrature: 8}}

  - says: On PISA with three categories, eight points make AIC worse.
    theme: Points
    data: pisa
    checks:
      - {what: AIC is higher at Q 8, measure: aic, where: {categories: 3}, by: quadrature, higher: 8, lower: 5}
      - {what: "Loglog: 2 factors, N 1000, Q 5", measure: aic, paper: "13646.7",
         where: {factors: 2, categories: 3, n: 1000, link: loglog, quadrature: 5}}
      - {what: The same at Q 8, measure: aic, paper: "13660.0",
         where: {factors: 2, categories: 3, n: 1000, link: loglog, quadrature: 8}}

  - says: On PISA with two factors and three categories, loglog fits best.
    theme: PISA
    data: pisa
    checks:
      - {what: Every other link has a higher AIC on all rows, measure: aic_all_rows,
         where: {factors: 2, categories: 3}, by: link, higher: [probit, logit, cloglog], lower: loglog}
      - {what: The same on average in samples of 500 and 1000, measure: aic, aside: true,
         where: {factors: 2, categories: 3, n: [500, 1000]}, by: link, higher: [probit, logit, cloglog], lower: loglog}
    note: &one_draw >-
      The paper saw this in one sample each of 500 and 1000, at 5 and 8 points. We lack those samples,
      so all the rows, at an order that has settled, say whether it is true of the data.

  - says: On PISA with five categories, logit fits best.
    theme: PISA
    data: pisa
    checks:
      - {what: Every other link has a higher AIC on all rows, measure: aic_all_rows,
         where: {categories: 5}, by: link, higher: [probit, loglog, cloglog], lower: logit}
      - {what: The same on average in samples of 500 and 1000, measure: aic, aside: true,
         where: {categories: 5, n: [500, 1000]}, by: link, higher: [probit, loglog, cloglog], lower: logit}
      - {what: "Logit's AIC: 3 factors, N 1000", measure: aic, paper: "32166.9",
         where: {factors: 3, categories: 5, n: 1000, link: logit}}
      - {what: "Probit's AIC there", measure: aic, paper: "32607.4",
         where: {factors: 3, categories: 5, n: 1000, link: probit}}
    note: *one_draw
