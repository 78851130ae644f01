// Once the form is edited, the plan beside it is no longer what would run. The server checks this too.
const plan = document.querySelector('#plan');
const start = document.querySelector('#start');

function markOutdated(isOutdated) {
  if (!start) return;
  plan.classList.toggle('outdated', isOutdated);
  start.disabled = isOutdated;
}

document.querySelector('#request').addEventListener('input', () => markOutdated(true));

// Going back brings the later edits back with the earlier plan. The form returns to what that plan is of.
addEventListener('pageshow', (event) => {
  if (!start || !event.persisted) return;
  start.form.reset();
  markOutdated(false);
});

// Enter presses a form's first button, which here would only preview the plan again.
document.querySelector('#field-reason')?.addEventListener('keydown', (event) => {
  if (event.key !== 'Enter' || event.isComposing) return;
  event.preventDefault();
  start.click();
});

// The plan is what to read next, and the reason is what follows it. In a narrow window it is below the form.
if (plan.querySelector('.confirm') && !document.querySelector('[aria-invalid]')) {
  plan.tabIndex = -1;
  plan.focus({ preventScroll: true });
  if (plan.offsetTop > document.querySelector('#request').offsetTop) plan.scrollIntoView();
}
