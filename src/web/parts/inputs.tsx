import type { FC, PropsWithChildren } from 'hono/jsx';
import { isOn, type Fields } from '../fields.js';
import { Prose } from './time.js';

/** What was typed, and what is wrong with it, by field. */
export interface Form {
  fields: Fields;
  errors: Fields;
}

interface InputProps {
  form: Form;
  name: string;
  label: string;
  hint?: string | undefined;
}

interface TextProps extends InputProps {
  /** What it holds until something else is sent. */
  initial?: string | undefined;
  placeholder?: string | undefined;
  type?: 'datetime-local' | 'password';
  maxlength?: number;
}

const Field: FC<PropsWithChildren<InputProps>> = ({ form: { errors }, name, label, hint, children }) => (
  <div class="field">
    <label for={`field-${name}`}>{label}</label>
    {children}
    <p id={`note-${name}`} class={errors[name] ? 'error' : 'soft'}>
      {errors[name] ? <Prose text={errors[name]} /> : hint}
    </p>
  </div>
);

function control({ form: { errors }, name }: InputProps): Record<string, unknown> {
  return {
    id: `field-${name}`,
    name,
    'aria-describedby': `note-${name}`,
    'aria-invalid': errors[name] && 'true',
    autofocus: Boolean(errors[name]),
  };
}

export const Text: FC<TextProps> = (props) => (
  <Field {...props}>
    <input
      {...control(props)}
      type={props.type}
      value={props.form.fields[props.name] ?? props.initial}
      placeholder={props.placeholder}
      maxlength={props.maxlength}
      autocomplete="off"
    />
  </Field>
);

export const TextArea: FC<TextProps> = (props) => (
  <Field {...props}>
    <textarea {...control(props)} placeholder={props.placeholder} rows={4} spellcheck={false}>
      {props.form.fields[props.name]}
    </textarea>
  </Field>
);

/** Each option has a `value`, since a browser would trim its text. */
export const Select: FC<InputProps & { blank: string; options: string[] }> = (props) => (
  <Field {...props}>
    <select {...control(props)}>
      <option value="">{props.blank}</option>
      {props.options.map((option) => (
        <option value={option} selected={option === props.form.fields[props.name]}>
          {option === option.trim() ? option : JSON.stringify(option)}
        </option>
      ))}
    </select>
  </Field>
);

export const Checkbox: FC<InputProps> = ({ form, name, label }) => (
  <label class="check">
    <input type="checkbox" name={name} checked={isOn(form.fields[name])} />
    {label}
  </label>
);
