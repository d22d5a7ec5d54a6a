import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "../calls";
import { Button, Failed, Form } from "./basics";
import { Icon } from "./icon";

interface DialogProps {
  title: string;
  class?: string;
  onClose: () => void;
  children: ComponentChildren;
}

/** Is open for as long as it is rendered. */
export function Dialog({ title, class: kind, onClose, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    return () => dialog?.close();
  }, []);
  const cancel = (event: Event) => {
    event.preventDefault();
    onClose();
  };
  return (
    <dialog ref={element} class={kind} aria-labelledby={heading} onCancel={cancel}>
      <header>
        <h2 id={heading}>{title}</h2>
        <button class="plain" aria-label="Close" onClick={onClose}>
          <Icon name="close" />
        </button>
      </header>
      {children}
    </dialog>
  );
}

interface ConfirmProps extends DialogProps {
  verb: string;
  /** Makes the button red, and gives Cancel the focus. */
  isDangerous?: boolean;
  /** The dialog closes once it has succeeded, and else shows why not. */
  onConfirm: () => Promise<unknown>;
}

export function Confirm({ verb, isDangerous, onConfirm, children, ...dialog }: ConfirmProps) {
  const { run, isBusy, failure } = useAction({ showsFailure: true });
  return (
    <Dialog {...dialog}>
      <Form onSubmit={() => run(() => onConfirm().then(dialog.onClose))}>
        <div class="dialog-body stack">
          {children}
          <Failed failure={failure} />
        </div>
        <footer>
          <Button onClick={dialog.onClose} disabled={isBusy} autofocus={isDangerous}>
            Cancel
          </Button>
          <Button kind={isDangerous ? "danger" : "primary"} isBusy={isBusy} autofocus={!isDangerous}>
            {verb}
          </Button>
        </footer>
      </Form>
    </Dialog>
  );
}
