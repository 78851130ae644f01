import type { FC, PropsWithChildren } from 'hono/jsx';
import type { Fields } from '../fields.js';
import { PARAM_PREFIX } from '../start-work.js';

/** What was typed, and what is wrong with it. */
export interface Form {
  fields: Fields;
  error?: { field: string | undefined; message: string } | undefined;
}

interface InputProps {
  form: Form;
  name: string;
  label: string;
  hint?: string | undefined;
}

interface TextProps extends InputProps {
  placeholder?: string | undefined;
  type?: 'datetime-local' | 'password';
  maxlength?: number;
}

/** The part of a JSON Schema that shapes a field. */
interface Schema {
  type?: string;
  enum?: unknown[];
  default?: unknown;
  title?: string;
  description?: string;
  properties?: Record<string, Schema>;
  required?: string[];
}

const Field: FC<PropsWithChildren<InputProps>> = ({ form: { error }, name, label, hint, children }) => (
  <div class="field">
    <label for={`field-${name}`}>{label}</label>
    {children}
    <p id={`note-${name}`} class={error?.field === name ? 'error' : 'soft'}>
      {error?.field === name ? error.message : hint}
    </p>
  </div>
);

function control({ form, name }: InputProps): Record<string, unknown> {
  const fault = form.error?.field === name && { 'aria-invalid': 'true', autofocus: true };
  return { id: `field-${name}`, name, 'aria-describedby': `note-${name}`, ...fault };
}

export const Text: FC<TextProps> = (props) => (
  <Field {...props}>
    <input
      {...control(props)}
      type={props.type}
      value={props.form.fields[props.name]}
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

const Select: FC<InputProps & { blank: string; options: string[] }> = (props) => (
  <Field {...props}>
    <select {...control(props)}>
      <option value="">{props.blank}</option>
      {props.options.map((option) => (
        <option selected={option === props.form.fields[props.name]}>{option}</option>
      ))}
    </select>
  </Field>
);

export const Checkbox: FC<InputProps> = ({ form, name, label }) => (
  <label class="check">
    <input type="checkbox" name={name} checked={Boolean(form.fields[name])} />
    {label}
  </label>
);

export function paramNames(schema: Schema | null): string[] {
  return Object.keys(schema?.properties ?? {}).map((name) => PARAM_PREFIX + name);
}

/** A field for each param. One left blank takes its default. */
export const ParamInputs: FC<{ form: Form; schema: Schema }> = ({
  form,
  schema: { properties = {}, required },
}) => (
  <>
    {Object.entries(properties).map(([name, param]) => {
      const usual = param.default === undefined ? undefined : asTyped(param.default);
      const hint = [
        param.description,
        usual === undefined && required?.includes(name) && 'Required',
        (param.type === 'array' || param.type === 'object') && `A JSON ${param.type}`,
      ];
      const props = {
        form,
        name: PARAM_PREFIX + name,
        label: param.title ?? name,
        hint: hint.filter(Boolean).join(' · '),
      };
      const options = param.type === 'boolean' ? [true, false] : param.enum;
      if (!options) return <Text {...props} placeholder={usual} />;
      return (
        <Select
          {...props}
          blank={usual === undefined ? 'Not set' : `Default (${usual})`}
          options={options.map(asTyped)}
        />
      );
    })}
  </>
);

function asTyped(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}
