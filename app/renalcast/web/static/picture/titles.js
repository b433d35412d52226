export const capitalised = (words) => words.charAt(0).toUpperCase() + words.slice(1);

/** The answer, with the plans that the server made up named as a clinician would name them. */
export function titled(request, answer, { plan_titles }) {
  if (request.plans) return answer;
  const title = (name) => capitalised(plan_titles[name] ?? name);
  const inText = (words) => words.replace(/"([^"]+)"/g, (_, name) => `"${title(name)}"`);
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
    // The plans are in plain view, so the note that lists them under their old names goes.
    data_used: {
      ...data_used,
      assumed: data_used.assumed.filter((note) => !note.startsWith("No plans were given")),
    },
  };
}
