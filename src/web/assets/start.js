// Once the form is edited, the plan beside it is no longer what would run. The server checks this too.
const plan = document.querySelector('#plan');
const start = document.querySelector('#start');

document.querySelector('#request').addEventListener('input', () => {
  if (!start) return;
  plan.classList.add('outdated');
  start.disabled = true;
});

// Enter presses a form's first button, which here would only preview the plan again.
document.querySelector('#field-reason')?.addEventListener('keydown', (event) => {
  if (event.key !== 'Enter' || event.isComposing) return;
  event.preventDefault();
  start.click();
});

// In a narrow window the plan is below the form.
if (start) plan.querySelector('header').scrollIntoView({ block: 'nearest' });
