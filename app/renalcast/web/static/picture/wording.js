// Applies the rewordings of web/wording.py, and has none of its own.

export const reworded = (message, rewordings) =>
  rewordings.reduce(
    (words, [pattern, plain]) => words.replace(new RegExp(pattern, "g"), () => plain),
    message,
  );

/** The answer, with the plans that the server made up named as a clinician would name them. */
export function titled(request, answer, { plan_titles, plan_rewordings }) {
  if (request.plans) return answer;
  const title = (name) => plan_titles[name] ?? name;
  const inText = (words) => reworded(words, plan_rewordings);
  const { plans, contrasts, warnings, data_used } = answer;
  return {
    ...answer,
    plans: plans.map((plan) => ({ ...plan, name: title(plan.name) })),
    contrasts: contrasts.map(({ plan, versus, sensitivity, ...rest }) => ({
      ...rest,
      plan: title(plan),
      versus: title(versus),
      sensitivity: sensitivity && { ...sensitivity, summary: inText(sensitivity.summary) },
    })),
    warnings: warnings.map(({ code, message }) => ({ code, message: inText(message) })),
    data_used: { ...data_used, assumed: data_used.assumed.map(inText).filter(Boolean) },
  };
}
