import { signIn } from '../api/session.ts';
import { Brand } from '../shell.tsx';
import { Heading } from '../ui/states.tsx';

export function SignIn({ wasRefused }: { wasRefused: boolean }) {
  return (
    <main className="alone">
      <Brand />
      <form className="card panel stack" action={(form) => signIn(form.get('link') as string)}>
        <Heading title="Sign in" lead="Open the sign-in link that you were given, or paste it here." />
        {wasRefused && (
          <p role="alert" className="note bad">
            That link has expired or is not valid. Ask for a new one.
          </p>
        )}
        <label className="field">
          Sign-in link
          <input name="link" type="password" autoComplete="off" required />
        </label>
        <button className="primary">Sign in</button>
      </form>
    </main>
  );
}
